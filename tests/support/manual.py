"""Reads the examples of the manual, and runs its commands as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def commands(page):
    return [line.strip() for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]


def run_line(line, folder, **variables):
    """Run one line in bash, and return its output. This environment's programs come first."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, **variables}
    result = subprocess.run(["bash", "-ec", line], cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{line}\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result.stdout
