import re

import pytest

from html_page import MARKUP, Page
from stored_results import make_result, write_log
from verl_compose.cli.commands.report import command
from verl_compose.evaluate.result import Example, write_stored
from verl_composition.errors import CompositionError


@pytest.fixture(scope="module")
def report(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("report")
    staged = [
        (
            step,
            {
                "composition/solve_all": 0.5,
                "composition/solve_none": 0.125,
                "composition/mixed": 0.375,
                "composition/rollouts_per_kept_group": 21.25,
                "composition/stage": 1 + (step > 20),
                f"composition/depth_{1 + (step > 20)}/share": 1,
                f"val-core/{MARKUP}/acc/mean@1": step / 100,
            },
        )
        for step in range(1, 41)
    ]
    write_log(folder / "staged/metrics/1.jsonl", staged)
    write_log(folder / "plain.jsonl", [(1, {"critic/score/mean": -0.5, "val-core/aime24/reward/mean@8": -0.25})])
    write_stored(folder / "before/result.json", make_result({"aime24": [0, 3] * 15}))
    examples = [Example(MARKUP, MARKUP, MARKUP, False)]
    after = make_result({"aime24": [1, 4] * 15, MARKUP: [(0, 0)]}, examples=examples, model=MARKUP)
    write_stored(folder / "after/result.json", after)
    arguments = ["staged", f"{MARKUP.replace('=', ' ')}=plain.jsonl", "before", "after/result.json"]
    return cli("report", *arguments, "-o", "out/report.html", cwd=folder).stdout, Page(folder / "out/report.html")


def test_the_terminal_shows_runs_and_paired_differences(report):
    terminal, _ = report
    assert re.search(r"staged +40 +50\.0% +12\.5% +37\.5%", terminal) and re.search(r"staged +21\.25", terminal)
    assert "1.0% → 40.0%" in terminal
    assert "No composition metrics" in terminal
    assert re.search(r"AIME24 +37\.5 \[.*\] +62\.5 \[.*\] +\+25\.0 \[\+25\.0, \+25\.0\]", terminal)
    assert MARKUP in terminal


def test_the_page_has_each_chart_with_the_stage_switch_marked(report):
    _, page = report
    figures = {re.search("<b>(.*?)</b>", one)[1]: one for one in page.source.split("<figure")[1:]}
    for title in ("solve_all", "solve_none", "mixed", "Rollouts a kept group", "Depth mix of staged"):
        assert 'id="stage-switch-21"' in figures[title]
    assert "depth 2" in figures["Depth mix of staged"]
    assert "stage-switch" not in figures["Training score"]
    assert {"after − before", "+25.0", "pass@k"} <= set(page.texts)


def test_names_and_model_text_stay_text(report):
    _, page = report
    assert not {"script", "img"} & set(page.tags)
    assert page.texts.count(MARKUP) >= 6
    assert MARKUP.replace("=", " ") in page.texts


def test_the_page_loads_nothing(report):
    _, page = report
    links = [value for name, value in page.attributes if name.endswith(("href", "src"))]
    assert links
    assert all(link.startswith("#") for link in links)
    assert not re.search(r"url\((?!#)|@import", page.source)


def test_two_runs_share_axes_and_the_page_repeats(tmp_path):
    logs = [str(write_log(tmp_path / f"{name}.jsonl", [(1, {"composition/mixed": 0.5})])) for name in "ab"]
    command(logs, output=tmp_path / "one.html")
    command(logs, output=tmp_path / "two.html")
    page = Page(tmp_path / "one.html")
    assert page.source == Page(tmp_path / "two.html").source
    (chart,) = re.findall("<svg.*?</svg>", page.source, re.DOTALL)
    assert "#0072b2" in chart and "#d55e00" in chart


def test_the_page_never_replaces_an_input(tmp_path):
    log = write_log(tmp_path / "run.jsonl", [(1, {"composition/mixed": 0.5})])
    before = log.read_text()
    with pytest.raises(CompositionError, match="is also an input"):
        command([str(tmp_path)], output=log)
    assert log.read_text() == before
