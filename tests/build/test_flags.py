"""Flags, their help and their errors all follow from one declaration."""

import re
from dataclasses import dataclass

import pytest
import typer
from typer.testing import CliRunner

from seed_files import compose, word_problems, write_jsonl
from verl_compose import compose as compose_rows
from verl_compose.cli.app import COMMANDS, make_app
from verl_compose.cli.flags import add_command
from verl_composition import CompositionError
from verl_composition.options import Options, option


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_is_whole_and_shows_no_python_types(name):
    result = CliRunner().invoke(make_app(), [*name.split(), "-h"])
    assert result.exit_code == 0 and "Usage:" in result.output
    assert not re.search(r"<\w|\{[A-Z]|[a-z]\.\.\.|\.\.\.\]?\.\.\.", result.output)


def test_one_field_makes_a_flag_with_its_default_and_limits():
    @dataclass
    class Baking(Options):
        oven_heat: int = option(180, "Degrees.", le=250)

    def bake(*, baking: Baking):
        heats.append(baking.oven_heat)

    heats, app = [], typer.Typer()
    add_command(app, "bake", bake)
    for arguments in ([], ["--oven-heat", "200"]):
        app(arguments, standalone_mode=False)
    assert heats == [180, 200]
    with pytest.raises(CompositionError, match=r"--oven-heat must be .* 250, got 251"):
        app(["--oven-heat", "251"], standalone_mode=False)


@pytest.mark.parametrize(
    "line",
    [
        "show a.parquet --rows -1",
        "eval -o out --suite mine",
        "eval-sets -o out --limit 0",
        "probe a.parquet --temperature nan",
        "forecast a.parquet --shape ring",
        "prepare a.jsonl -o b.parquet --retries -1",
    ],
)
def test_a_bad_value_is_refused_by_the_name_of_its_flag(line):
    with pytest.raises(CompositionError, match=f"^{line.split()[-2]} must be"):
        compose(*line.split())


def test_keywords_take_paths(tmp_path):
    (wording := tmp_path / "words.yaml").write_text("base: en")
    seeds = write_jsonl(tmp_path / "seeds.jsonl", word_problems(12))
    assert len(compose_rows(seeds, per_seed=1, wording=wording, output=tmp_path / "rows.parquet")) == 12
    assert (tmp_path / "rows.parquet").is_file()
