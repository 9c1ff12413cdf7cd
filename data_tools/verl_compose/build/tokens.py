"""Counts a prompt's tokens as verl does, chat template included, also where transformers is not installed."""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from verl_compose.tables.hub import is_hub_name, require_on_hub
from verl_composition.chains.nouns import Messages
from verl_composition.errors import CompositionError

_FILES = (
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
)


class TokenCounter:
    """The equal of `len(tokenizer.apply_chat_template(messages, add_generation_prompt=True))`."""

    def __init__(self, model: str) -> None:
        """`model` is a model's folder or its name on the hub."""
        from tokenizers import AddedToken, Tokenizer

        self._model = model
        folder = _folder(model)
        if not (folder / "tokenizer.json").is_file():
            raise CompositionError(
                f"--tokenizer {model} has no tokenizer.json. Give the policy's folder or hub name; "
                "`AutoTokenizer.from_pretrained(...).save_pretrained(FOLDER)` writes the file for an older model."
            )
        try:
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            config = {**_json(folder / "special_tokens_map.json"), **_json(folder / "tokenizer_config.json")}
            added = [AddedToken(**token) for token in config.get("added_tokens_decoder", {}).values()]
            source = _template_source(folder, config)
            self._template = _compile(source) if source else None
        except Exception as error:  # `tokenizers` raises plain Exception
            raise CompositionError(f"--tokenizer {model} cannot be loaded ({error}). Copy its files again.") from error
        self._tokenizer.add_tokens(added)
        self._tokenizer = _as_transformers_builds_it(folder) or self._tokenizer
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._special_tokens = {
            name: token.get("content") if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        self.count([[{"role": "user", "content": "1 + 1?"}]])

    def count(self, prompts: Sequence[Messages]) -> list[int]:
        """The length of each prompt. Many at a time use every core."""
        texts = [self._render(messages) for messages in prompts]
        return [len(encoding) for encoding in self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    def _render(self, messages: Messages) -> str:
        from jinja2 import TemplateError

        if self._template is None:
            raise CompositionError(
                f"--tokenizer {self._model} has no chat template, which verl needs too. "
                "Give a model that has one, or put chat_template.jinja in its folder."
            )
        try:
            return self._template.render(
                messages=messages, add_generation_prompt=True, tools=None, documents=None, **self._special_tokens
            )
        except (TemplateError, TypeError) as error:
            raise CompositionError(
                f"--tokenizer {self._model}: its chat template refuses the prompt ({error}). "
                "If it takes no system message, build with --system ''."
            ) from error


def _folder(model: str) -> Path:
    path = Path(model).expanduser()
    if path.exists():
        return path if path.is_dir() else path.parent
    if not is_hub_name(model):
        raise CompositionError(
            f"--tokenizer {model}: no such folder. Give a model's folder, or its hub name OWNER/NAME."
        )
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    require_on_hub(model, "model")
    found = []
    for name in _FILES:
        try:
            found.append(hf_hub_download(model, name))
        except EntryNotFoundError:
            continue
        except OSError as error:
            raise CompositionError(
                f"--tokenizer {model}: cannot download {name} ({type(error).__name__}). If it is gated, set HF_TOKEN."
            ) from error
    if not found:
        raise CompositionError(f"--tokenizer {model}: no tokenizer is there, or in the hub's cache. Check the name.")
    return Path(found[0]).parent


def _as_transformers_builds_it(folder: Path) -> Any:
    """transformers 5 rebuilds a tokenizer from its class, which can split a run of spaces unlike tokenizer.json."""
    try:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer
    except (ImportError, OSError, ValueError, AttributeError):  # not installed, or the model brings code of its own
        return None


def _json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _template_source(folder: Path, config: dict[str, Any]) -> str | None:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text(encoding="utf-8")
    source = config.get("chat_template") or _json(folder / "chat_template.json").get("chat_template")
    if isinstance(source, list):
        return next((named["template"] for named in source if named["name"] == "default"), None)
    return source


def _compile(source: str) -> Any:
    """The dialect of chat templates. A template comes with a download, so it runs in Jinja's sandbox."""
    from jinja2 import TemplateError
    from jinja2.ext import Extension
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Generation(Extension):
        """`{% generation %}` marks an assistant's tokens and changes no text."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    def raise_exception(message: str) -> NoReturn:
        raise TemplateError(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False, **options})
    environment.globals.update(raise_exception=raise_exception, strftime_now=lambda form: datetime.now().strftime(form))
    return environment.from_string(source)
