"""Lists the files of the repository that `verl-compose recipes` and `verl-compose docs` copy out.

setup.py runs this module to put them into the wheel, so it imports only the standard library.
"""

from collections.abc import Mapping
from pathlib import Path

FOLDER = "shipped"
"""Holds them inside the installed package, under the paths that they have in the repository."""

# Each pattern's files, and the folder of the copy that they go to.
RECIPES = {"recipes/*.sh": ".", "recipes/*.py": ".", "data_tools/datasets/*.sh": "datasets"}
MANUAL = {
    **dict.fromkeys(("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE"), "."),
    "docs/*.md": "docs",
    "docs/img/*": "docs/img",
    "examples/*.py": "examples",
    "patches/*.*": "patches",
    "patches/verl-recipe/composition_rl/*": "patches/verl-recipe/composition_rl",
}


def files(patterns: Mapping[str, str], root: Path | None = None) -> dict[Path, Path]:
    """Each file, and its path within the copy. An editable install reads them from the repository."""
    package = Path(__file__).resolve().parent
    root = root or (package / FOLDER if (package / FOLDER).is_dir() else package.parents[1])
    return {file: Path(folder, file.name) for glob, folder in patterns.items() for file in sorted(root.glob(glob))}
