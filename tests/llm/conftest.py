import pytest

from verl_compose.llm import endpoint
from verl_compose.llm.connection import Connection


@pytest.fixture(autouse=True)
def no_keys_and_short_waits(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(endpoint, "FIRST_BACK_OFF_SECONDS", 0.01)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def connect(store):
    def make(*servers, model="scripted", offline=False, **flags):
        return Connection([server.url for server in servers], model, **flags).client(store, offline)

    return make
