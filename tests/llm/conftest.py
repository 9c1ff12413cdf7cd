import pytest

from verl_compose.cli.options.model import make_client
from verl_compose.llm import endpoint


@pytest.fixture(autouse=True)
def no_keys_and_short_waits(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(endpoint, "FIRST_BACK_OFF_SECONDS", 0.01)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def connect(store):
    def make(*servers, model="scripted", **flags):
        return make_client([server.url for server in servers], model, store, **flags)

    return make
