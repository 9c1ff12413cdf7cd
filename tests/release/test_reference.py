"""The reference pages say what the code says."""

import re
import runpy
import subprocess
import sys

import pytest
import typer

from verl_compose.cli.app import make_app
from verl_composition.plugin.settings import defaults


def test_the_pages_are_up_to_date(root):
    pages = runpy.run_path(root / "scripts/write_reference.py")["pages"]()
    assert [path.name for path, text in pages if path.read_text() != text] == [], "Run `make docs`."


def test_every_key_is_in_the_page_and_in_the_plugins_help(root):
    command = [sys.executable, "-m", "verl_composition.plugin", "--help"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert set(re.findall(r"^  (\w+)  +\S", printed, re.M)) == set(defaults())
    assert set(re.findall(r"^`(\w+)` \|", (root / "docs/settings.md").read_text(), re.M)) == set(defaults())


@pytest.mark.parametrize("name", typer.main.get_command(make_app()).commands)
def test_a_commands_section_leads_to_exactly_its_flags(name, root):
    def flags_in(text):
        return set(re.findall(r"^`(?:-\w/)?(--[\w-]+)", text, re.M))

    sections = dict(re.findall(r"^##+ (.+)\n((?:(?!#).*\n)*)", (root / "docs/commands.md").read_text(), re.M))
    shared = sections[name].partition("\nShared: ")[2]
    listed = flags_in(sections[name]) | set(re.findall(r"\[`(--[\w-]+)`\]", shared))
    for heading, differences in re.findall(r"\[(\w+)\]\(#\w+\)(?: \((.*?)\))?", shared):
        listed |= flags_in(sections[heading.title()]) - set(re.findall(r"not `(--[\w-]+)`", differences))
    command = typer.main.get_command(make_app([name])).commands[name]
    assert listed == {flag for option in command.params for flag in option.opts if flag.startswith("--")}
