"""Prints the results of several backends side by side."""

from __future__ import annotations

from results import Backend, Series


def print_table(series: Series, backends: list[Backend]) -> None:
    first, *others = curves = [each.medians(series) for each in backends]
    titles = ["#bytes", *(f"{each.name}[{series.measure.unit}]" for each in backends)]
    titles += ["speed-up"] if others else []
    print(f"\n# {series.title}")
    print("  ".join(f"{title:>12}" for title in titles))
    for size in sorted({size for curve in curves for size in curve}):
        cells = [str(size), *(f"{curve[size]:.3f}" if size in curve else "-" for curve in curves)]
        competing = [curve[size] for curve in others if size in curve]
        if size in first and competing:
            own = first[size]
            cells.append(
                f"{own / max(competing) if series.measure.is_rate else min(competing) / own:.2f}"
            )
        print("  ".join(f"{cell:>{max(len(title), 12)}}" for cell, title in zip(cells, titles)))
