"""What the plugin costs before the models load: the launcher's checks, and then the trainer's two datasets.

    python benchmarks/start_up.py --data FOLDER --model FOLDER 17000x1 17000x100 50000x1 500000x1

A case is PROBLEMSxCOPIES. The rows have DAPO's layout: every copy has its own `extra_info.index`, and the whole set is
repeated. The problems are those of MATH and GSM8K in --data, and then the same again with other opening words.
Only the model's tokenizer and config are read. Imports are left out of the times, and Ray is not started. Linux only.
"""

import argparse
import json
import os
import random
import string
import sys
import tempfile
import threading
import time
import traceback
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

OPENING = (
    "Solve the following math problem step by step. The last line of your response should be of the form Answer: "
    "$Answer (without quotes) where $Answer is the answer to the problem.\n\n"
)
ENDING = '\n\nRemember to put your answer on its own line after "Answer:".'
VALIDATION_PROBLEMS = 500


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float
    """The peak of the process and its workers together, beyond what the imports take. Shared pages count once."""


def write_files(data: Path, folder: Path, problems: int, copies: int) -> None:
    pairs = [(row["problem"], row["answer"]) for row in json.loads((data / "math_train.json").read_text())]
    for row in map(json.loads, (data / "gsm8k_train.jsonl").read_text().splitlines()):
        pairs.append((row["question"], row["answer"].rpartition("#### ")[2]))
    random.Random(0).shuffle(pairs)
    held_out, pairs = pairs[:VALIDATION_PROBLEMS], pairs[VALIDATION_PROBLEMS:]
    words = ["", *(f"Ka{first}{second}o asks: " for first in string.ascii_lowercase for second in "lmnrst")]
    rounds = (divmod(number, len(pairs)) for number in range(problems))
    write(folder / "train.parquet", [(words[lap] + pairs[at][0], pairs[at][1]) for lap, at in rounds], copies)
    write(folder / "validation.parquet", held_out, 1)


def write(path: Path, pairs: list[tuple[str, str]], copies: int) -> None:
    rows = [
        {
            "data_source": "math_dapo",
            "prompt": [{"role": "user", "content": OPENING + problem + ENDING}],
            "ability": "MATH",
            "reward_model": {"ground_truth": answer, "style": "rule"},
        }
        for problem, answer in pairs
    ]
    table = pa.concat_tables([pa.Table.from_pylist(rows)] * copies)
    indices = pa.array([str(uuid.uuid4()) for _ in range(len(table))])
    pq.write_table(table.append_column("extra_info", pa.StructArray.from_arrays([indices], ["index"])), path)


def verls_config() -> Any:
    import hydra
    import verl.trainer

    return hydra.initialize_config_dir(str(Path(verl.trainer.__file__).parent / "config"), version_base=None)


def launcher(overrides: list[str]) -> None:
    import hydra

    with verls_config():
        config = hydra.compose("ppo_trainer", overrides, return_hydra_config=True)
        hydra.utils.instantiate(config.hydra.callbacks.composition).on_job_start(config=config)


def trainer(overrides: list[str]) -> None:
    import hydra
    from omegaconf import OmegaConf
    from verl.trainer.ppo.v1 import get_trainer_cls

    with verls_config():
        OmegaConf.resolve(config := hydra.compose("ppo_trainer", overrides))
    built = get_trainer_cls("sync")(config)
    built._init_tokenizer()
    built._init_dataloader()
    next(iter(built.train_dataloader))


def measure(work: Callable[[], None]) -> Cost:
    """Do `work` in a fork of this process, whose output goes to stderr."""
    imports, start = psutil.Process().memory_full_info().pss, time.perf_counter()
    sys.stdout.flush()
    if not (pid := os.fork()):
        os.dup2(2, 1)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    peak, finished, own = imports, threading.Event(), psutil.Process()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.5):
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_full_info().pss for one in (own, *own.children(recursive=True))))

    (watcher := threading.Thread(target=watch)).start()
    _, status, usage = os.wait4(pid, 0)
    finished.set()
    watcher.join()
    if status:
        sys.exit("The case failed.")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, (peak - imports) / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="OVERRIDE", help="one more override for verl")
    parser.add_argument("cases", nargs="+", metavar="PROBLEMSxCOPIES")
    arguments = parser.parse_args()
    import datasets

    for name in (
        "verl.trainer.ppo.v1",
        "verl_composition.plugin.sampler",
        "transformers.models.auto.tokenization_auto",
    ):
        import_module(name)
    print("| problems | copies | launcher CPU s | trainer CPU s | CPU s | wall s | peak MB |\n" + "|--:" * 7 + "|")
    for case in arguments.cases:
        problems, copies = map(int, case.split("x"))
        with tempfile.TemporaryDirectory() as name:
            datasets.config.HF_DATASETS_CACHE = (folder := Path(name)) / "datasets"
            measure(partial(write_files, arguments.data, folder, problems, copies))
            overrides = [
                "+composition=adaptive",
                f"actor_rollout_ref.model.path='{arguments.model.absolute()}'",
                "actor_rollout_ref.rollout.n=8",
                "algorithm.adv_estimator=grpo",
                f"data.train_files='{folder}/train.parquet'",
                f"data.val_files='{folder}/validation.parquet'",
                "data.max_prompt_length=2048",
                f"+data.cache_dir='{folder}/cache'",
                f"trainer.default_local_dir='{folder}/run'",
                *arguments.set,
            ]
            first, second = (measure(partial(part, overrides)) for part in (launcher, trainer))
        print(
            f"| {problems:,} | {copies} | {first.cpu:.1f} | {second.cpu:.1f} | {first.cpu + second.cpu:.1f} "
            f"| {first.wall + second.wall:.0f} | {max(first.megabytes, second.megabytes):,.0f} |"
        )


if __name__ == "__main__":
    main()
