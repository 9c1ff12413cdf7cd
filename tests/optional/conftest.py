from types import SimpleNamespace

import pytest

from tiny_policy import make_tiny_policy


@pytest.fixture(scope="session")
def toy(tmp_path_factory, cli):
    """A tiny policy that is right about half the time, with a bank of its seeds and a file of depth 2."""
    folder = tmp_path_factory.mktemp("toy")
    policy = make_tiny_policy(folder)
    cli("prepare", policy.seeds, "-o", folder / "bank.parquet")
    cli("build", folder / "bank.parquet", "-o", folder / "depth2.parquet", "--per-seed", 1, "--limit", 8)
    return SimpleNamespace(policy=policy, bank=folder / "bank.parquet", depth2=folder / "depth2.parquet")
