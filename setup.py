"""Adds the recipes and the manual to the sdist and the wheel. Everything else is in pyproject.toml."""

import runpy
import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

shipped = runpy.run_path("data_tools/verl_compose/shipped_files.py")
FILES = list(shipped["files"](shipped["RECIPES"] | shipped["MANUAL"], Path()))


class BuildWithShippedFiles(build_py):
    def get_source_files(self) -> list[str]:
        return [*super().get_source_files(), *map(str, FILES)]

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        folder = Path(self.build_lib, "verl_compose", shipped["FOLDER"])
        shutil.rmtree(folder, ignore_errors=True)  # An earlier build may have left files that are gone now.
        for file in FILES:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file)


setup(cmdclass={"build_py": BuildWithShippedFiles})
