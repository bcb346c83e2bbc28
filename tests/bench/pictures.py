"""Small scatter plots for the docs, as SVG."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape

import numpy as np

SIDE = 240
DISTINCT = ["#07b", "#ea0", "#097", "#d60", "#c7a", "#5be", "#000", "#bb0", "#739", "#999"]
ORDERED = ["#440154", "#443983", "#31688e", "#21918c", "#35b779", "#90d743", "#e0b000"]


@dataclass
class Panel:
    title: str
    caption: str
    points: np.ndarray
    colours: np.ndarray


def shades(values: np.ndarray) -> np.ndarray:
    """Dark for the lowest, and yellow for the highest."""
    return np.array(ORDERED)[np.digitize(values, np.linspace(values.min(), values.max(), 8)[1:-1])]


def scatter(panels: list[Panel], legend: Mapping[str, str], dot: int = 5) -> str:
    right = 10 + len(panels) * (SIDE + 10)
    width = right + 7 * max(map(len, legend), default=0)
    parts = [f'<rect width="{width}" height="{SIDE + 50}" fill="white"/>']
    for index, panel in enumerate(panels):
        left = 10 + index * (SIDE + 10)
        parts.append(f'<text x="{left}" y="18">{escape(panel.title)}</text>')
        parts.append(f'<rect x="{left}" y="25" width="{SIDE}" height="{SIDE}" fill="none" stroke="#999"/>')
        parts.append(f'<text x="{left}" y="{SIDE + 42}">{escape(panel.caption)}</text>')
        places = 8 + (SIDE - 16) * (panel.points - panel.points.min(axis=0)) / np.ptp(panel.points, axis=0)
        for colour in np.unique(panel.colours):
            dots = "".join(
                f"M{left + x:.0f} {25 + SIDE - y:.0f}h0" for x, y in places[panel.colours == colour]
            )
            parts.append(f'<path d="{dots}" stroke="{colour}" stroke-width="{dot}" stroke-linecap="round"/>')
    for line, (name, colour) in enumerate(legend.items()):
        parts.append(f'<text x="{right}" y="{40 + 20 * line}" fill="{colour}">{escape(name)}</text>')
    frame = f'viewBox="0 0 {width} {SIDE + 50}" font-family="sans-serif" font-size="12"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>{"".join(parts)}</svg>\n'
