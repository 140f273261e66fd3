"""A bar for each line: how many times better ringcache is, on a logarithmic scale."""

from html import escape
from math import log2

from .figures import Line

WIDTH, LABELS, TOP, PITCH = 900, 400, 64, 20
# Powers of two. A longer bar is cut, and its label gives the figure.
LOWEST, HIGHEST, DOUBLING = -2, 3, 86
BETTER, WORSE = "#2b7bba", "#d95f02"


def chart(lines: list[Line]) -> str:
    bottom = TOP + PITCH * len(lines)
    title = "Times better than the other side"
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    parts.append(_text(WIDTH / 2, 22, "middle", title))
    for power in range(LOWEST, HIGHEST + 1):
        x = _x(2.0**power)
        parts.append(_rule(x, TOP - 6, bottom, "#555" if power == 0 else "#ddd", 1))
        parts.append(_text(x, TOP - 12, "middle", f"{2.0**power:g}×"))
    for number, line in enumerate(lines):
        parts += _bar(line, TOP + PITCH * number)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 12}"'
        ' font-family="sans-serif" font-size="12">\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _bar(line: Line, y: int) -> list[str]:
    def gain(ratio: float) -> float:
        return ratio if line.relation == "≥" else 1 / ratio

    left, right = sorted((_x(1), _x(gain(line.ratio))))
    colour = BETTER if gain(line.ratio) >= 1 else WORSE
    box = f'x="{left:.1f}" y="{y + 3}" width="{max(right - left, 2):.1f}" height="12"'
    return [
        _text(LABELS - 16, y + 13, "end", f"{line.measure} / {line.against}"),
        f'<rect {box} fill="{colour}"/>',
        _text(WIDTH - 12, y + 13, "end", f"{gain(line.ratio):.2f}×"),
    ]


def _x(gain: float) -> float:
    return LABELS + (min(max(log2(gain), LOWEST), HIGHEST) - LOWEST) * DOUBLING


def _rule(x: float, top: int, bottom: int, colour: str, width: int) -> str:
    stroke = f'stroke="{colour}" stroke-width="{width}"'
    return f'<path d="M{x:.1f} {top}V{bottom}" {stroke}/>'


def _text(x: float, y: int, anchor: str, words: str) -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'
