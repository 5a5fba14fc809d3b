#!/usr/bin/env python3
"""Draws the speed-ups in the output of `peer.py --json` as an SVG bar chart, on standard output.

A workload that appears several times, as it does in several runs' files, gets its median.
"""

import argparse
import json
import math
import statistics
import sys
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

WIDTH, LEFT, RIGHT, TOP, ROW = 560, 100, 50, 34, 17
# These read on a light page and on a dark one.
INK, BAR = "#7d8590", "#3b82c4"


def read_speed_ups(paths: list[Path]) -> dict[str, float]:
    found: dict[str, list[float]] = defaultdict(list)
    for path in paths:
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            try:
                row = json.loads(line)
                name, speed_up = str(row["name"]), float(row["speed_up"])
                if not 0 < speed_up < math.inf:
                    raise ValueError(f"a speed-up of {speed_up}")
            except (ValueError, KeyError, TypeError) as error:
                raise ValueError(f"{path}:{number}: not a row with a name and a speed_up: {error}") from error
            found[name].append(speed_up)
    if not found:
        raise ValueError("the files have no rows")
    return {name: statistics.median(values) for name, values in found.items()}


def draw(speed_ups: dict[str, float], title: str) -> Element:
    height = TOP + ROW * (len(speed_ups) + 1)
    unit = (WIDTH - LEFT - RIGHT) / max(1, *speed_ups.values())
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", width=str(WIDTH), height=str(height), fill=INK)
    svg.attrib |= {"font-family": "sans-serif", "font-size": "12"}

    def write(text: str, x: float, y: float, anchor: str) -> None:
        SubElement(svg, "text", {"text-anchor": anchor}, x=f"{x:.0f}", y=f"{y:.0f}").text = text

    write(title, WIDTH / 2, 16, "middle")
    for index, (name, speed_up) in enumerate(speed_ups.items()):
        y = TOP + ROW * index
        write(name, LEFT - 6, y + 10, "end")
        SubElement(svg, "rect", x=str(LEFT), y=str(y), width=f"{speed_up * unit:.0f}", height="12", fill=BAR)
        write(f"{speed_up:.2f}", LEFT + max(speed_up, 1) * unit + 5, y + 10, "start")
    SubElement(svg, "path", d=f"M{LEFT + unit:.0f} {TOP - 4}V{height - ROW}", stroke=INK)
    write("PyTorch", LEFT + unit, height - 4, "middle")
    return svg


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--title", default="Times faster than PyTorch")
    arguments = parser.parse_args()
    try:
        svg = draw(read_speed_ups(arguments.files), arguments.title)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    indent(svg)
    print(tostring(svg, encoding="us-ascii").decode())
    return 0


if __name__ == "__main__":
    sys.exit(main())
