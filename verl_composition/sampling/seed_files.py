"""Puts a run's seeds in its folder, so that the folder needs neither the user's files nor the cache."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from verl_composition.analysis.bank import Bank
from verl_composition.files import atomic_path
from verl_composition.sampling.run_folder import RunFolder


class SeedFiles(NamedTuple):
    banks: Sequence[Path]

    def write(self, folder: RunFolder) -> None:
        if len(self.banks) > 1:
            Bank.read(*self.banks).write(folder.bank_file)
        elif self.banks:
            with atomic_path(folder.bank_file) as temporary:
                shutil.copyfile(self.banks[0], temporary)
