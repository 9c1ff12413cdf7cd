"""Counts a prompt's tokens as verl does, chat template included."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from verl_composition.chains.types import Messages
from verl_composition.errors import CompositionError
from verl_composition.files import StrPath
from verl_composition.tables.hub import is_hub_name, require_on_hub


def token_counter(tokenizer: StrPath | None, max_prompt_tokens: int | None = None) -> "TokenCounter | None":
    """The counter for a model's folder or hub name, if one is given. A token limit requires one."""
    if max_prompt_tokens and not tokenizer:
        raise CompositionError("--max-prompt-tokens needs --tokenizer, with the policy's folder or hub name.")
    return TokenCounter(os.fspath(tokenizer)) if tokenizer else None


class TokenCounter:
    """Computes `len(tokenizer.apply_chat_template(messages, add_generation_prompt=True))`."""

    def __init__(self, model: str) -> None:
        self._model, self._tokenizer = model, _load(model)
        if not self._tokenizer.chat_template:
            raise CompositionError(
                f"--tokenizer {model} has no chat template, which verl needs too. "
                "Give a model that has one, or put chat_template.jinja in its folder."
            )
        # The backend is quicker than its wrapper, which also works out offsets and masks.
        self._backend = self._tokenizer.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        self.count([[{"role": "user", "content": "1 + 1?"}]])

    def count(self, prompts: Sequence[Messages]) -> list[int]:
        """The length of each prompt. A batch is tokenised on every core."""
        from jinja2 import TemplateError

        if not prompts:
            return []
        try:
            texts = self._tokenizer.apply_chat_template(list(prompts), add_generation_prompt=True, tokenize=False)
        except (TemplateError, TypeError, ValueError) as error:
            raise CompositionError(
                f"--tokenizer {self._model}: its chat template refuses the prompt ({error}). "
                "If it takes no system message, build with --system ''."
            ) from error
        return [len(encoding) for encoding in self._backend.encode_batch_fast(texts, add_special_tokens=False)]


def _load(model: str) -> Any:
    path = Path(model).expanduser()
    if path.exists():
        source = str(path if path.is_dir() else path.parent)
    elif is_hub_name(model):
        require_on_hub(source := model, "model")
    else:
        raise CompositionError(
            f"--tokenizer {model}: no such folder. Give a model's folder, or its hub name OWNER/NAME."
        )
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # such as that torch is missing
    from transformers import AutoTokenizer, PreTrainedTokenizerFast
    from transformers.utils import cached_file

    try:
        cached_file(source, "tokenizer.json")  # without it, transformers may make up an empty vocabulary
    except OSError as error:
        raise CompositionError(
            f"--tokenizer {model} has no tokenizer.json that can be read. Give the policy's folder or hub name, and "
            "set HF_TOKEN if it is gated. `AutoTokenizer.from_pretrained(...).save_pretrained(FOLDER)` writes the "
            "file for an older model."
        ) from error
    try:
        try:
            return AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        except ValueError:  # the model brings code of its own, which is never run
            return PreTrainedTokenizerFast.from_pretrained(source)
    except Exception as error:  # `tokenizers` raises plain Exception
        raise CompositionError(f"--tokenizer {model} cannot be loaded ({error}). Copy its files again.") from error
