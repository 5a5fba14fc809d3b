"""bench/chart.py."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

PROGRAM = Path(__file__).parents[2] / "bench/chart.py"


def chart(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return subprocess.run([sys.executable, PROGRAM, path], capture_output=True, text=True)


def test_a_name_stays_text_and_gets_its_median(tmp_path):
    result = chart(tmp_path / "rows", [{"name": "<a> & é", "speed_up": value} for value in (1, 9, 2)])
    texts = [element.text for element in ElementTree.fromstring(result.stdout).findall("{*}text")]
    assert texts[1:3] == ["<a> & é", "2.00"]


def test_a_bad_row_is_named(tmp_path):
    result = chart(tmp_path / "rows", [{"name": "add", "speed_up": 1}, {"name": "gelu"}])
    assert result.returncode == 2 and "rows:2: not a row" in result.stderr
