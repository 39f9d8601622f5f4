"""Draws bar charts as SVG that reads well on light and dark pages."""

from html import escape
from typing import NamedTuple

WIDTH, LABEL_WIDTH, NOTE_WIDTH = 720, 130, 170
ROW, BAR, HEADING = 26, 18, 44
TEXT, MUTED, ACCENT = "#768390", "#9aa5b1", "#2f81f7"


class Bar(NamedTuple):
    label: str
    value: float
    note: str
    highlighted: bool = False


def bar_charts(panels: dict[str, list[Bar]]) -> str:
    """One chart under each title, each on a linear scale of its own that starts at zero."""
    elements, top = [], 0
    for title, bars in panels.items():
        elements.append(_text(0, top + HEADING - 16, title, 'font-weight="bold"'))
        top += HEADING
        longest = max(bar.value for bar in bars)
        for bar in bars:
            elements += _bar(bar, top, max(1, round((WIDTH - LABEL_WIDTH - NOTE_WIDTH) * bar.value / longest)))
            top += ROW
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{top}" viewBox="0 0 {WIDTH} {top}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="14" fill="{TEXT}">'
    )
    return "\n".join([opening, f"<title>{escape('; '.join(panels))}</title>", *elements, "</svg>", ""])


def _bar(bar: Bar, top: int, length: int) -> list[str]:
    baseline, colour = top + BAR - 4, ACCENT if bar.highlighted else MUTED
    return [
        _text(LABEL_WIDTH - 10, baseline, bar.label, 'text-anchor="end"'),
        f'<rect x="{LABEL_WIDTH}" y="{top}" width="{length}" height="{BAR}" rx="2" fill="{colour}"/>',
        _text(LABEL_WIDTH + length + 8, baseline, bar.note, 'text-anchor="start"'),
    ]


def _text(x: int, y: int, content: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(content)}</text>'
