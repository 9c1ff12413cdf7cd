import re
import subprocess
import sys


def test_the_simulation_prints_its_table(root):
    sizes = ["--seeds=300", "--batch=16", "--steps=30", "--warm-up=15", "--runs=3"]
    arms = ["--arm=plain", "--arm=Thompson", "--arm=GRESO-style", "--arm=adaptive", "--arm=oracle"]
    command = [sys.executable, root / "benchmarks/curricula.py", *sizes, *arms]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^\| (\w+) \| ([\d.]+) \| ([\d.]+) \|", table, re.MULTILINE)
    cost, mixed = ({row[0]: float(row[column]) for row in rows} for column in (1, 2))
    assert mixed["plain"] < mixed["Thompson"]
    assert cost["adaptive"] < cost["plain"]
    assert mixed["plain"] + 20 < mixed["adaptive"] < mixed["oracle"]
