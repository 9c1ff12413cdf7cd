"""`recipes` and `docs` in an editable install, where they copy from the repository. test_install.py has the wheel."""

import os
import subprocess

import pytest


@pytest.mark.parametrize(
    ("command", "edited", "removed"), [("recipes", "ppo.sh", "mix.sh"), ("docs", "LICENSE", "README.md")]
)
def test_an_edited_file_stops_the_whole_copy_unless_it_is_forced(cli, tmp_path, command, edited, removed):
    cli(command, tmp_path)
    cli(command, tmp_path)
    original = (tmp_path / edited).read_text()
    (tmp_path / edited).write_text(original + "# mine\n")
    (tmp_path / removed).unlink()
    assert "--force" in cli(command, tmp_path, code=1).stderr
    assert (tmp_path / edited).read_text().endswith("# mine\n") and not (tmp_path / removed).exists()
    cli(command, tmp_path, "--force")
    assert (tmp_path / edited).read_text() == original and (tmp_path / removed).exists()


def test_a_recipe_without_its_data_names_the_script_that_builds_it(cli, root, tmp_path):
    cli("recipes", "my recipes", cwd=tmp_path)
    copy = tmp_path / "my recipes"
    for recipes, datasets in ((copy, copy / "datasets"), (root / "recipes", root / "data_tools/datasets")):
        result = subprocess.run([recipes / "adaptive.sh"], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 1 and f"{datasets}/math12k.sh," in result.stderr
        assert os.access(datasets / "math12k.sh", os.X_OK)
