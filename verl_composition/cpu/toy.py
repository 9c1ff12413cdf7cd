"""A toy model for smoke tests, and seeds on which its groups are mixed, for plain and composed prompts alike.

The model reads nothing at first. Its weights are set so that it says one whole-box token and stops, and every seed's
answer is one of two numbers. It is an ordinary Llama all the same, and training changes it.
"""

import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from verl_composition.files import StrPath

ANSWERS = (17, 19)
# Pass rates come near the shares of the right box: about a half for any prompt.
EVEN = {17: 0.5, 19: 0.5}
_PAD, _END, _UNKNOWN, _REPLY = "<pad>", "<end>", "<unk>", "<reply>"
_NAMES = ("Ada", "Ben", "Cleo", "Dev", "Eli", "Fay", "Gus", "Hana")
_THINGS = ("apples", "books", "coins", "pens", "shells", "stamps")


def write_seeds(path: StrPath, count: int = 48, answers: Sequence[int] = ANSWERS) -> Path:
    """Up to 288 sums whose answers take turns among `answers` (17 or more each), as `problem` and `answer`."""
    cases = itertools.islice(itertools.product(range(3, 9), _THINGS, _NAMES), count)
    lines = []
    for index, (_, thing, name) in enumerate(cases):
        answer = answers[index % len(answers)]
        first = 3 + (index // 48 + index // 2) % 6
        problem = f"{name} has {first} {thing} and buys {answer - first} more. How many {thing} does {name} have now?"
        lines.append(json.dumps({"problem": problem, "answer": str(answer)}) + "\n")
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines))
    return path


def write_model(folder: StrPath, says: Mapping[Any, float] = EVEN, heads: int = 2) -> Path:
    """`says` gives the share of each boxed number or whole response."""
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    boxes = [said if isinstance(said, str) else f"\\boxed{{{said}}}" for said in says]
    words = [_PAD, _END, _UNKNOWN, _REPLY, *boxes, *map(str, range(20)), *_NAMES, *_THINGS]
    vocabulary = {word: index for index, word in enumerate(words)}
    plain = Tokenizer(models.WordLevel(vocabulary, unk_token=_UNKNOWN))
    plain.pre_tokenizer, plain.decoder = pre_tokenizers.WhitespaceSplit(), decoders.Fuse()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=plain, pad_token=_PAD, eos_token=_END, unk_token=_UNKNOWN, extra_special_tokens=[_REPLY]
    )
    tokenizer.chat_template = (
        "{% for message in messages %}{{ message.content }} {% endfor %}"
        "{% if add_generation_prompt %}" + _REPLY + "{% endif %}"
    )
    tokenizer.save_pretrained(folder)

    width = 32
    config = LlamaConfig(
        vocab_size=len(words),
        hidden_size=width,
        intermediate_size=width,
        num_hidden_layers=1,
        num_attention_heads=heads,
        max_position_embeddings=4096,
        bos_token_id=None,
        pad_token_id=vocabulary[_PAD],
        eos_token_id=vocabulary[_END],
    )
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = LlamaForCausalLM(config)
        # The untrained layer adds little to an embedding this long, so the last token decides the next:
        # the first axis means "asked", and the second "answered".
        embedding, head, length = model.model.embed_tokens.weight, model.lm_head.weight, width**0.5
        embedding[vocabulary[_REPLY], 0] = length
        head[vocabulary[_END], 1] = 20 / length
        for box, share in zip(boxes, says.values(), strict=True):
            embedding[vocabulary[box], 1] = length
            head[vocabulary[box], 0] = (20 + torch.tensor(share).log()) / length
    model.save_pretrained(folder)
    return Path(folder)
