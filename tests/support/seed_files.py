"""Invented seed files, and a quick way to run `prepare` and `build` on them."""

import contextlib
import io
import json
import random
from types import SimpleNamespace

import pyarrow.parquet as pq

from verl_compose.cli.app import make_app

_THINGS = ["pens", "plums", "bolts", "stamps", "shells", "tiles", "beads"]


def word_problems(count):
    """Up to 200 distinct problems, each with a head and a strict site."""
    rng, rows = random.Random(0), {}
    while len(rows) < count:
        boxes, each, loose = rng.randrange(13, 20), rng.randrange(21, 29), rng.randrange(61, 90)
        thing = rng.choice(_THINGS)
        problem = (
            f"A shop has {boxes} boxes that hold {each} {thing} each. It sells {loose} {thing}. "
            f"How many {thing} are left?"
        )
        answer = str(boxes * each - loose)  # two Seeds with one answer cannot be joined
        rows.setdefault(answer, {"problem": problem, "answer": answer})
    return list(rows.values())


def physics_problems(count):
    """Counts, which are exact even in a science problem."""
    problem = "An ion has 47 protons and a mass number of {}. How many neutrons does it have?"
    return [{"problem": problem.format(100 + n), "answer": str(53 + n), "subject": "physics"} for n in range(count)]


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def compose(*arguments):
    """Run a command in this process. Bad input raises `CompositionError`."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        make_app([arguments[0]])(list(map(str, arguments)), standalone_mode=False)
    return SimpleNamespace(stdout=out.getvalue(), stderr=err.getvalue())


def rows_of(path):
    return pq.read_table(path).to_pylist()


def lineups_of(path):
    return [tuple(row["extra_info"]["seed_ids"]) for row in rows_of(path)]


def write_tokenizer(folder, template):
    """A real tokenizer, of one token a word or mark, with settings that a counter must switch off."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    tokenizer = Tokenizer(models.WordLevel({"<unk>": 0, "<s>": 1, "<|turn|>": 2}, unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(["<s>", "<|turn|>"])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.enable_truncation(16)
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder
