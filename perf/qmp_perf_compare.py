#!/usr/bin/env python3
"""Runs qmp-perf over QMP and over MPI, prints both side by side, and draws the size sweep.

examples:
  qmp-perf-compare --svg sweep.svg                     lat, bw and halo, from 8 bytes to 4 MiB
  qmp-perf-compare --launcher 'srun -N 2 -n 2' -- lat sum -a --touch
  qmp-perf-compare --results qmp.json mpi.json --svg sweep.svg
"""

from __future__ import annotations

import argparse
import json
import math
import re
import shlex
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

USUAL_ARGUMENTS = ["lat", "bw", "halo", "-s", "8:4M", "--touch"]
FORMAT_VERSION = 1
FORMAT_MARK = r'"format":\s*"qmp-perf"'


class Failure(Exception):
    """Its text is for the user."""


class Measure(NamedTuple):
    key: str
    unit: str
    divisor: float
    is_rate: bool


MESSAGE_RATE = Measure("messages_per_s", "Mpps", 1e6, True)
# A test is judged by the first of these that its rows have.
MEASURES = [
    Measure("median_us", "usec", 1, False),
    Measure("overall_us", "usec", 1, False),
    Measure("bytes_per_s", "MiB/sec", 2**20, True),
]


class Series(NamedTuple):
    test: str
    memory: str
    measure: Measure

    @property
    def title(self) -> str:
        return f"{self.test}, {self.memory} memory" if self.memory else self.test


# Sizes, and all that was measured at each.
Curve = dict[int, list[float]]


class Conditions(NamedTuple):
    """What results must share to be compared."""

    ranks: int
    data: str

    def __str__(self) -> str:
        return f"{self.ranks} rank{'' if self.ranks == 1 else 's'} and {self.data} data"


@dataclass
class Contender:
    origin: str
    name: str = ""
    conditions: Conditions | None = None
    transports: set[str] = field(default_factory=set)
    curves: dict[Series, Curve] = field(default_factory=dict)

    def add(self, result: dict[str, Any]) -> None:
        self.conditions = Conditions(int(result["ranks"]), str(result["data"]))
        for row in result["rows"]:
            choices = [MESSAGE_RATE] if row["test"] in ("rate", "birate") else MEASURES
            measure = next((each for each in choices if row.get(each.key)), None)
            if measure and "verdict" not in row:
                series = Series(str(row["test"]), str(row["memory"] or ""), measure)
                value = row[measure.key] / measure.divisor
                if not (0 < value < math.inf and 0 <= row["bytes"] < 2**63):
                    raise ValueError("a figure is out of range")
                self.transports.add(str(row["transport"]))
                self.curves.setdefault(series, {}).setdefault(int(row["bytes"]), []).append(value)

    def medians(self, series: Series) -> dict[int, float]:
        curve = self.curves.get(series, {})
        return {size: statistics.median(curve[size]) for size in sorted(curve)}


def read_result(text: str, contender: Contender) -> None:
    """Launchers and MPIs may print before and after the result."""
    origin = contender.origin
    count = len(re.findall(FORMAT_MARK, text))
    if count > 1:
        raise Failure(
            f"{origin} holds {count} results, as when a launcher of another library starts each "
            "rank as a job of its own; see --launcher and --mpi-launcher"
        )
    start = re.search(r"\{\s*" + FORMAT_MARK, text)
    try:
        result = json.JSONDecoder().raw_decode(text, start.start() if start else text.index("{"))[0]
        if result["format"] != "qmp-perf":
            raise ValueError("it has another format")
        if result["version"] > FORMAT_VERSION:
            raise Failure(f"{origin} has format version {result['version']}: use a newer QMP")
        version = " ".join(str(result["library_version"]).split())
        contender.name = version if result["library"] == "MPI" else str(result["library"])
        contender.add(result)
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise Failure(f"{origin} is no result of qmp-perf --json ({error!r})") from error


def check_alike(first: Contender, other: Contender) -> None:
    if other.conditions != first.conditions:
        raise Failure(
            f"these cannot be compared: {first.origin} has {first.conditions}, "
            f"but {other.origin} has {other.conditions}"
        )


def find_program(name: str) -> str:
    beside = Path(sys.argv[0]).resolve().with_name(Path(name).name)
    found = shutil.which(str(beside)) if "/" not in name else None
    found = found or shutil.which(name)
    if not found:
        raise Failure(f"{name} is not there; qmp-perf-mpi is built only where CMake finds an MPI")
    return found


def run_contenders(options: argparse.Namespace) -> list[Contender]:
    arguments = [*(options.arguments or USUAL_ARGUMENTS), "--json", "-"]
    try:
        commands = [
            [*shlex.split(options.launcher), find_program("qmp-perf")],
            [*shlex.split(options.mpi_launcher or options.launcher), find_program(options.mpi)],
        ]
    except ValueError as error:
        raise Failure(f"a launcher cannot be split into words: {error}") from error
    contenders = [Contender(f"the output of {command[-1]}") for command in commands]
    for round_number in range(options.rounds):
        for command, contender in zip(commands, contenders):
            words = shlex.join([*command, *arguments])
            print(f"[{round_number + 1}/{options.rounds}] {words}", file=sys.stderr, flush=True)
            ended = subprocess.run(
                [*command, *arguments], stdout=subprocess.PIPE, errors="replace", check=False
            )
            if ended.returncode:
                raise Failure(f"status {ended.returncode} from: {words}")
            read_result(ended.stdout, contender)
            check_alike(contenders[0], contender)
    return contenders


def load_contenders(paths: list[Path]) -> list[Contender]:
    contenders = [Contender(str(path)) for path in paths]
    for path, contender in zip(paths, contenders):
        read_result(path.read_text(encoding="utf-8", errors="replace"), contender)
        check_alike(contenders[0], contender)
    if len({each.name for each in contenders}) < len(contenders):
        for path, contender in zip(paths, contenders):
            contender.name = path.stem
    return contenders


def all_series(contenders: list[Contender]) -> list[Series]:
    return list(dict.fromkeys(series for each in contenders for series in each.curves))


def print_table(series: Series, contenders: list[Contender]) -> None:
    first, *others = curves = [each.medians(series) for each in contenders]
    titles = ["#bytes", *(f"{each.name}[{series.measure.unit}]" for each in contenders)]
    titles += ["speed-up"] if others else []
    print(f"\n# {series.title}")
    print("  ".join(f"{title:>12}" for title in titles))
    for size in sorted({size for curve in curves for size in curve}):
        cells = [str(size), *(f"{curve[size]:.3f}" if size in curve else "-" for curve in curves)]
        rivals = [curve[size] for curve in others if size in curve]
        if size in first and rivals:
            own = first[size]
            cells.append(
                f"{own / max(rivals) if series.measure.is_rate else min(rivals) / own:.2f}"
            )
        print("  ".join(f"{cell:>{max(len(title), 12)}}" for cell, title in zip(cells, titles)))


PANEL_WIDTH, PANEL_HEIGHT, PANELS_PER_ROW, LEGEND_LINE = 380, 290, 3, 18
LEFT, RIGHT, TOP, BOTTOM = 62, 360, 34, 240
COLOURS = ["#0b62a4", "#d95f02", "#1b9e77", "#7570b3", "#666666"]


def label(x: float, y: float, text: str, anchor: str = "middle", style: str = "") -> str:
    legible = escape("".join(letter if letter.isprintable() else "?" for letter in text))
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{legible}</text>'


def stroke(index: int) -> str:
    dashes = f' stroke-dasharray="{2 + 4 // index} 3"' if index else ""
    return f'stroke="{COLOURS[index % len(COLOURS)]}" stroke-width="2" fill="none"{dashes}'


def size_in_words(power: int) -> str:
    return f"{2 ** (power % 10)}{['', 'K', 'M', 'G', 'T', 'P', 'E'][power // 10]}"


def draw_panel(series: Series, contenders: list[Contender]) -> list[str]:
    """Both axes are logarithmic; a size of 0 is drawn at 1."""
    lines = [
        [(math.log2(size or 1), math.log10(value)) for size, value in each.medians(series).items()]
        for each in contenders
    ]
    xs, ys = zip(*(point for line in lines for point in line))
    x_low, y_low = math.floor(min(xs)), math.floor(min(ys))
    x_high, y_high = max(math.ceil(max(xs)), x_low + 1), max(math.ceil(max(ys)), y_low + 1)

    def place(x: float, y: float) -> tuple[float, float]:
        return (
            LEFT + (RIGHT - LEFT) * (x - x_low) / (x_high - x_low),
            BOTTOM - (BOTTOM - TOP) * (y - y_low) / (y_high - y_low),
        )

    better = "higher" if series.measure.is_rate else "lower"
    parts = [
        label((LEFT + RIGHT) / 2, TOP - 12, series.title, style='font-weight="bold"'),
        label((LEFT + RIGHT) / 2, BOTTOM + 34, "bytes"),
        label(
            -(TOP + BOTTOM) / 2,
            14,
            f"{series.measure.unit} ({better} is better)",
            style='transform="rotate(-90)"',
        ),
    ]
    for power in range(x_low, x_high + 1, (x_high - x_low) // 8 + 1):
        x = place(power, y_low)[0]
        parts.append(f'<path d="M{x:.1f} {TOP}V{BOTTOM}" stroke="#ddd"/>')
        parts.append(label(x, BOTTOM + 16, size_in_words(power)))
    for power in range(y_low, y_high + 1):
        y = place(x_low, power)[1]
        parts.append(f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="#ddd"/>')
        parts.append(label(LEFT - 5, y + 4, f"{10.0**power:g}", "end"))
    for index, line in enumerate(lines):
        points = [place(*point) for point in line]
        colour = COLOURS[index % len(COLOURS)]
        corners = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        parts.append(f'<polyline points="{corners}" {stroke(index)}/>')
        parts += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2" fill="{colour}"/>' for x, y in points]
    return parts


def draw(contenders: list[Contender]) -> str:
    panels = all_series(contenders)
    legend = LEGEND_LINE * len(contenders) + 8
    width = PANEL_WIDTH * min(len(panels), PANELS_PER_ROW)
    height = legend + PANEL_HEIGHT * math.ceil(len(panels) / PANELS_PER_ROW)
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width}" height="{height}" font-family="sans-serif" font-size="12">'
        ),
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for index, contender in enumerate(contenders):
        y = LEGEND_LINE * (index + 1)
        parts.append(f'<path d="M{LEFT} {y - 4}h28" {stroke(index)}/>')
        parts.append(label(LEFT + 36, y, contender.name, "start"))
    for index, series in enumerate(panels):
        row, column = divmod(index, PANELS_PER_ROW)
        x, y = PANEL_WIDTH * column, legend + PANEL_HEIGHT * row
        parts += [f'<g transform="translate({x} {y})">', *draw_panel(series, contenders), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("arguments", nargs="*", help="for qmp-perf; put -- before them if they have options")
    add("--launcher", default="mpiexec -n 2", help="starts both (default: %(default)s)")
    add("--mpi-launcher", metavar="LAUNCHER", help="starts the MPI build in its place")
    add("--mpi", default="qmp-perf-mpi", metavar="PROGRAM", help="another MPI build")
    add("--rounds", type=int, default=3, help="turns of each; medians are shown (default: 3)")
    add("--results", type=Path, nargs="+", metavar="JSON", help="show stored results; run nothing")
    add("--svg", type=Path, metavar="FILE", help="draw the sweep there")
    options = parser.parse_args()
    if not 1 <= options.rounds <= 1000:
        parser.error("--rounds goes from 1 to 1000")
    if options.results and options.arguments:
        parser.error("--results runs nothing, so it takes no tests")
    if options.svg and (options.svg.is_dir() or not options.svg.parent.is_dir()):
        parser.error(f"--svg: {options.svg} is no place for a file")
    return options


def main() -> None:
    options = parse_options()
    try:
        contenders = (
            load_contenders(options.results) if options.results else run_contenders(options)
        )
        if not all_series(contenders):
            raise Failure("these results have no rows that can be compared")
        for each in contenders:
            transports = ", ".join(sorted(each.transports)) or "none"
            print(f"# {each.name}: {each.conditions}; transport {transports}")
        if len(contenders) > 1:
            print(f"# The speed-up is that of {contenders[0].name} over the best of the others.")
        for series in all_series(contenders):
            print_table(series, contenders)
        if options.svg:
            options.svg.write_text(draw(contenders), encoding="utf-8")
    except (Failure, OSError) as error:
        sys.exit(f"qmp-perf-compare: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
