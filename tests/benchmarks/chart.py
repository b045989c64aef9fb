"""The added time of the main contestants, as an SVG bar chart with a panel for each workload."""

from figures import EAGER, GRAPH_DECODING, IN_PRODUCTION, STORM_1, estimate, over
from turns import Times

# The contestant, its label and its colour.
BARS = [
    ("nsys", "nsys", "#8a8f98"),
    ("default", "tracer", "#1f6feb"),
    ("floor", "CUPTI's floor", "#c9ccd1"),
    ("production", "production", "#1f6feb"),
]
LABELS, PANEL, ROW, TOP = 110, 250, 26, 56


def text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{words}</text>'


def draw(times: Times) -> str:
    titles = [title for title in (EAGER, GRAPH_DECODING, STORM_1) if title in times]
    added = {
        (title, name): estimate(heats, over(name, "untraced"))
        for title in titles
        for heats in (times[title], times.get(IN_PRODUCTION.get(title, ""), {}))
        for name, _, _ in BARS
        if name in heats
    }
    scale = (PANEL - 65) / max(ratio - 1 + margin for ratio, margin in added.values())
    width, height = LABELS + PANEL * len(titles), TOP + ROW * len(BARS) + 10
    shapes = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(8, 20, "Time added by tracing, with 95 % intervals", 'font-weight="bold"'),
    ]
    for column, title in enumerate(titles):
        shapes.append(text(LABELS + PANEL * column, TOP - 10, title))
    for row, (name, label, colour) in enumerate(BARS):
        y = TOP + ROW * row
        shapes.append(text(LABELS - 8, y + 14, label, 'text-anchor="end"'))
        for column, title in enumerate(titles):
            if (title, name) in added:
                ratio, margin = added[title, name]
                x, length = LABELS + PANEL * column, max(ratio - 1, 0) * scale
                low, high = (x + max(ratio - 1 + side, 0) * scale for side in (-margin, margin))
                shapes += [
                    f'<rect x="{x}" y="{y}" width="{length:.1f}" height="18" fill="{colour}"/>',
                    f'<path d="M{low:.1f} {y + 9}H{high:.1f}" stroke="black"/>',
                    text(high + 6, y + 14, f"{100 * (ratio - 1):+.0f} %"),
                ]
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])
