"""Draws seconds as bars, in an SVG that reads on a light and on a dark page."""

from collections.abc import Mapping
from html import escape

_WIDTH, _LABELS, _ROW = 720, 190, 20


def bar_chart(groups: Mapping[str, Mapping[str, float]]) -> str:
    """A bar that is far longer than the others is cut short; its figure still stands beside it."""
    longest = 1.15 * max(sorted(times.values())[:3][-1] for times in groups.values())
    parts, y = [], 0
    for title, times in groups.items():
        y += _ROW + 10
        parts.append(f'<text y="{y - 6}" font-weight="bold">{escape(title)}</text>')
        for name, seconds in sorted(times.items(), key=lambda pair: pair[1]):
            length = min(seconds / longest, 1) * (_WIDTH - _LABELS - 60)
            colour = "#2f7ed8" if name == "refold" else "#a9b0b8"
            figure = f"{'… ' * (seconds > longest)}{seconds:.1f} s"
            parts += [
                f'<text x="{_LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="{_LABELS}" y="{y + 2}" width="{length:.0f}" height="14" rx="2" fill="{colour}"/>',
                f'<text x="{_LABELS + length + 6:.0f}" y="{y + 13}">{figure}</text>',
            ]
            y += _ROW
    style = 'font-family="sans-serif" font-size="13" fill="#7d8590"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 8}" {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])
