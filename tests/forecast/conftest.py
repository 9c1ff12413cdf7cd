import pytest

from prompt_solver import synthetic_seeds
from verl_composition import Bank


@pytest.fixture(scope="session")
def seeds():
    return synthetic_seeds(40)


@pytest.fixture
def bank(seeds, tmp_path):
    Bank(seeds).write(tmp_path / "bank.parquet")
    return tmp_path / "bank.parquet"
