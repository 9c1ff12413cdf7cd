"""Another verl than the installed one, in a folder to put first on PYTHONPATH."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

from verl_composition.plugin.install import SUPPORTED_VERL

PATCHES = Path(__file__).resolve().parents[2] / "patches"


def run(*command, cwd, env=None):
    command = list(map(str, command))
    result = subprocess.run(command, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-6000:]
    return result.stdout


def git(*arguments, cwd):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    return run("git", *identity, *arguments, cwd=cwd)


def released(version, folder):
    target = folder / f"verl-{version}"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, f"verl=={version}", cwd=folder)
    return target


def patched_source(folder):
    """A repository with the supported release under the tag `released`, and patches/ on top."""
    download = ("download", "--no-deps", "--no-binary", "verl", f"verl=={SUPPORTED_VERL}")
    run(sys.executable, "-m", "pip", *download, cwd=folder)
    with tarfile.open(folder / f"verl-{SUPPORTED_VERL}.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    source = folder / f"verl-{SUPPORTED_VERL}"
    git("init", cwd=source)
    git("add", "-A", cwd=source)
    git("commit", "-m", f"v{SUPPORTED_VERL}", cwd=source)
    git("tag", "released", cwd=source)
    git("am", "-k", *sorted(PATCHES.glob("*.patch")), cwd=source)
    return source
