"""Data sets that the `datasets` library loads: hub names, copies of hub repositories, and `save_to_disk` folders."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from verl_composition.errors import CompositionError
from verl_composition.progress import display
from verl_composition.tables.table import GLOBAL_SETTINGS, Table, arrow_records

HUB_TIMEOUT_SECONDS = 10
# Sets whose problems are not where `datasets` looks by default.
_CONFIGS = {
    "openai/gsm8k": ["main"],
    "opencompass/aime2025": ["AIME2025-I", "AIME2025-II"],
    "idavidrein/gpqa": ["gpqa_diamond"],
}


def is_hub_name(name: str) -> bool:
    """Whether a name that is no local path could be OWNER/NAME, and is not more likely a mistyped path."""
    match = re.fullmatch(r"(\w[\w.-]*)/(\w[\w.-]*)", name, re.ASCII)
    return match is not None and not Path(match[1]).exists() and not re.search(r"\.[A-Za-z]{2,}$", match[2])


def is_dataset_folder(folder: Path) -> bool:
    card = folder / "README.md"
    return _was_saved(folder) or (card.is_file() and re.search(rb"(?m)^configs:", card.read_bytes()) is not None)


def require_on_hub(name: str, kind: str) -> None:
    """Check that `name` is on the hub, with a time limit. The loaders would retry for minutes with no network."""
    from huggingface_hub import HfApi, constants
    from huggingface_hub.errors import RepositoryNotFoundError

    if constants.HF_HUB_OFFLINE:
        return
    try:
        HfApi().repo_info(name, repo_type=kind, timeout=HUB_TIMEOUT_SECONDS)
    except RepositoryNotFoundError as error:
        raise CompositionError(
            f"{name}: no such file or folder, and no such {kind} on the hub. "
            "Check the spelling; for a private or gated one, set HF_TOKEN."
        ) from error
    except Exception as error:  # the HTTP library, and so its errors, differs between releases of huggingface_hub
        raise CompositionError(
            f"{name}: no such file or folder, and the hub cannot be asked for it ({type(error).__name__}). "
            "Check the path, or the network; HF_HUB_OFFLINE=1 uses a copy that was downloaded before."
        ) from error


def dataset_tables(name: str, config: str, named_split: str, usual_split: str) -> list[Table]:
    if not Path(name).is_dir():
        require_on_hub(name, "dataset")
    configs = [config] if config else _CONFIGS.get(name.lower(), [""])
    return [
        split_table(":".join(filter(None, (name, one))), _load(name, one), named_split, usual_split) for one in configs
    ]


def split_table(name: str, splits: Mapping[str, Any], named_split: str, usual_split: str) -> Table:
    split = named_split or next((s for s in (usual_split, "math") if s in splits), "")
    if not split and len(splits) == 1:
        [split] = splits
    if split not in splits:
        raise CompositionError(
            f"{name} has no split `{split or usual_split}`. After a name, write :SPLIT; in Python, give one split. "
            f"Choose one of: {', '.join(splits)}."
        )
    return dataset_table(f"{name}:{split}", splits[split])


def _was_saved(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or (
        (folder / "state.json").is_file() and any(folder.glob("*.arrow"))
    )


def _load(name: str, config: str) -> dict[str, Any]:
    import datasets

    try:
        with _bars_only_for_the_command():
            saved = _was_saved(Path(name))
            loaded = datasets.load_from_disk(name) if saved else datasets.load_dataset(name, config or None)
    except Exception as error:  # `datasets` has no common base class for its errors
        raise CompositionError(
            f"{name} is no data file, and cannot be loaded as a data set ({' '.join(str(error).split())[:400]}). "
            f"Check the path or name; choose a configuration with {name}:CONFIG:SPLIT."
        ) from error
    return dict(loaded) if isinstance(loaded, dict) else {"train": loaded}


@contextmanager
def _bars_only_for_the_command() -> Iterator[None]:
    import datasets
    from huggingface_hub import utils

    wanted = display.get() and sys.stderr.isatty()
    with GLOBAL_SETTINGS:
        silenced = [] if wanted else [one for one in (datasets, utils) if not one.are_progress_bars_disabled()]
        for library in silenced:
            library.disable_progress_bars()
        try:
            yield
        finally:
            for library in silenced:
                library.enable_progress_bars()


def dataset_table(name: str, dataset: Any) -> Table:
    return Table(
        name,
        dataset.column_names,
        lambda columns: arrow_records(dataset.select_columns(columns).with_format("arrow").iter(2048)),
    )
