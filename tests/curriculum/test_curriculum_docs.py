import re
import subprocess
import sys

from simulated import make_bank


def test_the_example_runs(root, tmp_path):
    example = re.findall(r"```python\n(.*?)```", (root / "docs/curriculum.md").read_text(), re.DOTALL)[0]
    make_bank(100).write(tmp_path / "bank.parquet")
    code = f"import random; random.seed(0)\n{example}"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert float(re.search(r"step 19: mixed (\S+),", result.stdout)[1]) > 0.8


def test_the_simulation_prints_its_table(root):
    sizes = ["--seeds=300", "--batch=16", "--steps=30", "--warm-up=15", "--runs=1"]
    arms = ["--arm=plain", "--arm=Thompson", "--arm=GRESO-style", "--arm=adaptive", "--arm=oracle"]
    command = [sys.executable, root / "benchmarks/curricula.py", *sizes, *arms]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^\| (\w+) \| ([\d.]+) \| ([\d.]+) \|", table, re.MULTILINE)
    cost, mixed = ({row[0]: float(row[column]) for row in rows} for column in (1, 2))
    assert mixed["plain"] < mixed["Thompson"]
    assert cost["adaptive"] < cost["plain"]
    assert mixed["plain"] + 20 < mixed["adaptive"] < mixed["oracle"]
