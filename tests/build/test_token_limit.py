"""Counting tokens as verl does."""

import json
import subprocess
import sys

import pytest

from seed_files import compose, rows_of, word_problems, write_jsonl, write_tokenizer
from verl_compose.build.tokens import TokenCounter
from verl_composition.errors import CompositionError

TEMPLATE = """{{ bos_token }}
{% for message in messages %}
  {% if message.role == 'system' and message.content == 'no' %}{{ raise_exception('No system role') }}{% endif %}
  {% generation %}<|turn|>{{ message.role }}: {{ message.content | trim }}{% endgeneration %}
{% endfor %}
{% if add_generation_prompt %}<|turn|>assistant:{% endif %}"""


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("model") / "tokenizer", TEMPLATE)


def user(text):
    return [{"role": "user", "content": text}]


def test_the_template_counts_and_nothing_is_cut_or_added(tokenizer):
    assert TokenCounter(str(tokenizer)).count([user("word " * 40), user("word")]) == [47, 8]


def test_counts_equal_those_of_transformers(tokenizer, tmp_path):
    from transformers import AutoTokenizer

    reference = AutoTokenizer.from_pretrained(tokenizer)
    reference.save_pretrained(tmp_path)  # moves the template into a file of its own
    prompts = [user("Find $x_1$ if é <s> = 3. " * 9), [{"role": "system", "content": "Be brief."}, *user("Why?")]]
    expected = [len(reference.apply_chat_template(p, add_generation_prompt=True, return_dict=False)) for p in prompts]
    assert TokenCounter(str(tokenizer)).count(prompts) == TokenCounter(str(tmp_path)).count(prompts) == expected


def test_a_tokenizer_that_transformers_rebuilds_counts_as_in_verl(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import AutoTokenizer

    on_disk = Tokenizer(models.BPE({"1": 0, "2": 1, "12": 2}, [("1", "2")]))
    on_disk.pre_tokenizer = pre_tokenizers.Digits(individual_digits=True)
    on_disk.save(str(tmp_path / "tokenizer.json"))
    config = {"tokenizer_class": "GPT2Tokenizer", "chat_template": "{{ messages[0].content }}"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    in_verl = AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(user("1212"), return_dict=False)
    assert TokenCounter(str(tmp_path)).count([user("1212")]) == [len(in_verl)] != [len(on_disk.encode("1212"))]


def test_a_chain_that_would_be_cut_is_drawn_again(tokenizer, tmp_path):
    rows = word_problems(30)
    for row in rows[:10]:
        row["problem"] = "It is a very quiet day. " * 12 + row["problem"]
    rows[0]["problem"] = "It is a very quiet day. " * 40 + rows[0]["problem"]
    seeds, output = write_jsonl(tmp_path / "s.jsonl", rows), tmp_path / "train.parquet"
    flags = ["--tokenizer", tokenizer, "--max-prompt-tokens", 250, "--per-seed", 8]
    summary = compose("build", seeds, "-o", output, *flags).stdout
    lengths = TokenCounter(str(tokenizer)).count([row["prompt"] for row in rows_of(output)])
    assert len(lengths) == 29 * 8 and 200 < max(lengths) <= 250
    assert "cannot be a tail: too_many_tokens 1" in summary and summary.count("too_many_tokens") == 2
    assert f"longest {max(lengths)}" in summary and "data.max_prompt_length=250" in summary
    with pytest.raises(CompositionError, match="Raise --max-prompt-tokens"):
        compose("build", seeds, "-o", output, "--tokenizer", tokenizer, "--max-prompt-tokens", 20)


def test_a_tokenizer_that_verl_could_not_use_is_refused(tokenizer, tmp_path):
    with pytest.raises(CompositionError, match=r"has no tokenizer\.json"):
        TokenCounter(str(tmp_path))
    with pytest.raises(CompositionError, match="has no chat template"):
        TokenCounter(str(write_tokenizer(tmp_path / "base", None)))
    with pytest.raises(CompositionError, match="No system role"):
        TokenCounter(str(tokenizer)).count([[{"role": "system", "content": "no"}]])


def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    folder = write_tokenizer(tmp_path / "model", TEMPLATE)
    config = json.loads((folder / "tokenizer_config.json").read_text())
    config |= {"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": [None, "own.Own"]}}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text("raise SystemExit('it was run')")
    assert TokenCounter(str(folder)).count([user("word")]) == [8]


def test_counting_needs_no_torch_and_prints_nothing(tokenizer):
    program = (
        "import sys; sys.modules.update(torch=None);"
        "from verl_compose.build.tokens import token_counter;"
        "print(token_counter(sys.argv[1]).count([[{'role': 'user', 'content': 'word'}]]))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tokenizer], stderr=subprocess.STDOUT) == b"[8]\n"
