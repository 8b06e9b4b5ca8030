"""Draws the size sweeps as an SVG."""

from __future__ import annotations

import math
from xml.sax.saxutils import escape

from results import Backend, Series, all_series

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


def draw_panel(series: Series, backends: list[Backend]) -> list[str]:
    """Both axes are logarithmic; a size of 0 is drawn at 1."""
    lines = [
        [(math.log2(size or 1), math.log10(value)) for size, value in each.values(series).items()]
        for each in backends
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


def draw(backends: list[Backend]) -> str:
    panels = all_series(backends)
    legend = LEGEND_LINE * len(backends) + 8
    width = PANEL_WIDTH * min(len(panels), PANELS_PER_ROW)
    height = legend + PANEL_HEIGHT * math.ceil(len(panels) / PANELS_PER_ROW)
    parts = [
        (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
            f'width="{width}" height="{height}" font-family="sans-serif" font-size="12">'
        ),
        f'<rect width="{width}" height="{height}" fill="white"/>',
    ]
    for index, backend in enumerate(backends):
        y = LEGEND_LINE * (index + 1)
        parts.append(f'<path d="M{LEFT} {y - 4}h28" {stroke(index)}/>')
        parts.append(label(LEFT + 36, y, backend.name, "start"))
    for index, series in enumerate(panels):
        row, column = divmod(index, PANELS_PER_ROW)
        x, y = PANEL_WIDTH * column, legend + PANEL_HEIGHT * row
        parts += [f'<g transform="translate({x} {y})">', *draw_panel(series, backends), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
