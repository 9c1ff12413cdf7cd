"""What the library logs, and how far it is, reach the command's stderr."""

import logging

from verl_compose.cli import app, terminal


def test_a_logged_warning_is_shown_once_and_as_text(capsys):
    for _ in range(2):
        app.make_app(["show"])(["show", "--help"], standalone_mode=False)
    logging.getLogger("verl_composition.analysis").warning("100% \x1b[2J")
    logging.getLogger("verl_compose.llm").info("3 calls")
    assert capsys.readouterr().err == "warning: 100% \\x1b[2J\n3 calls\n"


def test_a_long_loop_leaves_lines_in_a_log(capsys, monkeypatch):
    assert list(terminal.progress_bar("ab", "Generating", 2)) == ["a", "b"]
    assert not capsys.readouterr().err
    monkeypatch.setattr("verl_composition.progress._FIRST_GAP", -1)
    list(terminal.progress_bar("ab", "Generating", 2))
    assert capsys.readouterr().err == "Generating: 1 of 2\nGenerating: 2 of 2\n"
