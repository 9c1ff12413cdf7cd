"""Every install that the documentation gives resolves, for Linux and each Python that we support.

`make test-installs` runs this. It needs a package index, from which uv reads only the packages' metadata.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PYTHONS = ("3.10", "3.11", "3.12")
# These say how pip installs, and not what.
IGNORED_FLAGS = {"--no-build-isolation", "--upgrade", "-U", "--quiet", "-q", "--editable", "-e"}


def installs_in(text):
    """The arguments of each line that begins with `pip install` in a block of shell commands."""
    for block in re.findall(r"^ *```(?:sh|bash)\n(.*?)^ *```", text, re.MULTILINE | re.DOTALL):
        for line in re.findall(r"^ *pip install (.*)", block.replace("\\\n", " "), re.MULTILINE):
            yield tuple(word for word in shlex.split(line, comments=True) if word not in IGNORED_FLAGS)


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
INSTALLS = list(dict.fromkeys(install for page in PAGES for install in installs_in(page.read_text())))


def resolve(requirements, python="3.12"):
    """uv's result, whose output has a line `name==version` for each package."""
    assert not [word for word in requirements if word.startswith("-")], "this test does not know that flag of pip"
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--no-annotate", "--system-certs"]
    command += ["--python-version", python, "--python-platform", "x86_64-manylinux_2_34"]
    wanted = "\n".join(requirements).replace("$REPO_URL", ROOT.as_uri())
    return subprocess.run(command, input=wanted, cwd=ROOT, capture_output=True, text=True)


def test_the_documentation_says_how_to_install_for_gpus():
    assert any(".[gpu]" in install for install in INSTALLS)


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("install", INSTALLS, ids=" ".join)
def test_a_documented_install_resolves(install, python):
    result = resolve(install, python)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("extra", "engine"), [("gpu", "vllm"), ("sglang", "sglang")])
def test_an_extra_for_gpus_has_its_engine_and_what_verl_imports_beside_it(extra, engine):
    result = resolve([f".[{extra}]"])
    pins = dict(re.findall(r"^(\S+)==(\S+)", result.stdout, re.MULTILINE))
    assert {engine, "flash-attn", "cupy-cuda13x"} <= pins.keys(), result.stderr
    assert (pins["verl"], pins["torch"]) == ("0.9.1", "2.11.0")


def test_an_install_that_cannot_work_is_found():
    (install,) = installs_in("```sh\npip install -q '.[train]' \\\n  'verl[sglang]==0.9.1'  # verl's own extra\n```")
    result = resolve(install)
    assert result.returncode and "transformers==5.6.0" in result.stderr
