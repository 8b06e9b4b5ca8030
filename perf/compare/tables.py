"""Prints the results of several backends side by side, as plain text or as Markdown."""

from __future__ import annotations

import math
import statistics
from typing import NamedTuple

from results import Backend, Series, all_series


class Table(NamedTuple):
    title: str
    heads: list[str]
    rows: list[list[str]]


def sweep_table(series: Series, backends: list[Backend]) -> Table:
    first, *others = curves = [each.values(series) for each in backends]
    heads = ["#bytes", *(f"{each.name}[{series.measure.unit}]" for each in backends)]
    table = Table(series.title, heads + (["speed-up"] if others else []), [])
    for size in sorted({size for curve in curves for size in curve}):
        cells = [str(size), *(f"{curve[size]:.3f}" if size in curve else "-" for curve in curves)]
        competing = [curve[size] for curve in others if size in curve]
        if size in first and competing:
            own = first[size]
            speed_up = own / max(competing) if series.measure.is_rate else min(competing) / own
            cells.append(f"{speed_up:.2f}")
        table.rows.append(cells)
    return table


def time_cell(backend: Backend, series: Series) -> str:
    """Three digits, or all of those before the point. A case has only one size."""
    for time in backend.values(series).values():
        return f"{time:.{max(2 - math.floor(math.log10(time)), 0)}f}"
    return "-"


def ratio_cell(numerators: list[str], denominator: str) -> str:
    """Takes the lowest numerator, and the cells as printed, so that a reader can check it."""
    known = [float(cell) for cell in numerators if cell != "-"]
    return f"{min(known) / float(denominator):.2f}" if known and denominator != "-" else "-"


def mean_cell(cells: list[str]) -> str:
    ratios = [float(cell) for cell in cells if cell != "-"]
    return f"{statistics.geometric_mean(ratios) if all(ratios) else 0:.2f}" if ratios else "-"


def reference_table(backends: list[Backend]) -> Table:
    first, *others = backends
    libraries = [each for each in others if not each.is_baseline]
    baselines = [each for each in others if each.is_baseline]
    heads = ["case", *(each.name for each in backends)]
    heads += ["speed-up"] if libraries else []
    heads += [f"{first.name} / {each.name}" for each in baselines]
    rows = []
    for series in all_series(backends):
        own = time_cell(first, series)
        cells = [series.test, *(time_cell(each, series) for each in backends)]
        if libraries:
            cells.append(ratio_cell([time_cell(each, series) for each in libraries], own))
        rows.append(cells + [ratio_cell([own], time_cell(each, series)) for each in baselines])
    if others and len(rows) > 1:
        means = [mean_cell([row[i] for row in rows]) for i in range(1 + len(backends), len(heads))]
        rows.append(["geometric mean", *[""] * len(backends), *means])
    return Table("reference benchmark, in usec", heads, rows)


def print_text(table: Table) -> None:
    widths = [max(len(head), 12) for head in table.heads]
    widths[0] = max(widths[0], *(len(row[0]) for row in table.rows))
    print(f"\n# {table.title}")
    for cells in [table.heads, *table.rows]:
        print("  ".join(cell.rjust(width) for cell, width in zip(cells, widths)))


def print_markdown(table: Table) -> None:
    print(f"\n{table.title}:\n")
    for cells in [table.heads, ["---", *["--:"] * (len(table.heads) - 1)], *table.rows]:
        print("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")


def print_comparison(backends: list[Backend], as_markdown: bool) -> None:
    first, *others = backends
    bullet = "-" if as_markdown else "#"
    for each in backends:
        transports = ", ".join(sorted(each.transports)) or "none"
        print(f"{bullet} {each.name}: {each.conditions}; transport {transports}")
    if any(not each.is_baseline for each in others):
        print(
            f"{bullet} The speed-up is that of {first.name} over the best of the other libraries."
        )
    if first.conditions and first.conditions.is_reference:
        tables = [reference_table(backends)]
    else:
        tables = [sweep_table(series, backends) for series in all_series(backends)]
    for table in tables:
        (print_markdown if as_markdown else print_text)(table)
