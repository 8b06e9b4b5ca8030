"""Reads the JSON results of qmp-perf."""

from __future__ import annotations

import json
import math
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

FORMAT_VERSION = 1
FORMAT_MARK = r'"format":\s*"qmp-perf"'


class Failure(Exception):
    """Its text is for the user."""


class Measure(NamedTuple):
    key: str
    unit: str
    divisor: float
    is_rate: bool
    aspect: str = ""  # for the title, if a row has two measures


MESSAGE_RATE = Measure("messages_per_s", "Mpps", 1e6, True)
IN_LIBRARY = Measure("library_us", "usec", 1, False, ": time in the library")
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
        subject = f"{self.test}, {self.memory} memory" if self.memory else self.test
        return subject + self.measure.aspect


# Sizes, and all that was measured at each.
Curve = dict[int, list[float]]


class Conditions(NamedTuple):
    """What results must share to be compared."""

    ranks: int
    data: str
    is_reference: bool

    def __str__(self) -> str:
        job = f"{self.ranks} rank{'' if self.ranks == 1 else 's'} and {self.data} data"
        return f"{job} in the reference benchmark" if self.is_reference else job


@dataclass
class Backend:
    origin: str
    keeps_best: bool  # of its rounds, and not their median
    name: str = ""
    is_baseline: bool = False
    conditions: Conditions | None = None
    transports: set[str] = field(default_factory=set)
    curves: dict[Series, Curve] = field(default_factory=dict)

    def add(self, result: dict[str, Any]) -> None:
        self.conditions = Conditions(
            int(result["ranks"]), str(result["data"]), bool(result.get("reference"))
        )
        self.is_baseline = result["library"] == "memcpy"
        for row in result["rows"]:
            choices = [MESSAGE_RATE] if row["test"] in ("rate", "birate") else MEASURES
            measure = next((each for each in choices if row.get(each.key)), None)
            if measure and "verdict" not in row:
                self.add_figure(row, measure)
            if row.get(IN_LIBRARY.key):
                self.add_figure(row, IN_LIBRARY)

    def add_figure(self, row: dict[str, Any], measure: Measure) -> None:
        series = Series(str(row["test"]), str(row["memory"] or ""), measure)
        value = row[measure.key] / measure.divisor
        if not (0 < value < math.inf and 0 <= row["bytes"] < 2**63):
            raise ValueError("a figure is out of range")
        self.transports.add(str(row["transport"]))
        self.curves.setdefault(series, {}).setdefault(int(row["bytes"]), []).append(value)

    def values(self, series: Series) -> dict[int, float]:
        curve = self.curves.get(series, {})
        if self.keeps_best:
            return {
                size: (max if series.measure.is_rate else min)(curve[size])
                for size in sorted(curve)
            }
        return {size: statistics.median(curve[size]) for size in sorted(curve)}


def read_result(text: str, backend: Backend) -> None:
    """Launchers and MPIs may print before and after the result."""
    origin = backend.origin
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
        backend.name = version if result["library"] == "MPI" else str(result["library"])
        backend.add(result)
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise Failure(f"{origin} is no result of qmp-perf --json ({error!r})") from error


def check_alike(first: Backend, other: Backend) -> None:
    if other.conditions != first.conditions:
        raise Failure(
            f"these cannot be compared: {first.origin} has {first.conditions}, "
            f"but {other.origin} has {other.conditions}"
        )


def load_backends(paths: list[Path]) -> list[Backend]:
    backends = [Backend(str(path), keeps_best=False) for path in paths]
    for path, backend in zip(paths, backends):
        read_result(path.read_text(encoding="utf-8", errors="replace"), backend)
        check_alike(backends[0], backend)
    if len({each.name for each in backends}) < len(backends):
        for path, backend in zip(paths, backends):
            backend.name = path.stem
    return sorted(backends, key=lambda each: each.is_baseline)


def all_series(backends: list[Backend]) -> list[Series]:
    return list(dict.fromkeys(series for each in backends for series in each.curves))
