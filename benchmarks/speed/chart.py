"""The comparisons as bars, in an SVG that reads on a light or a dark page."""

from benchmarks.speed.report import rounded
from benchmarks.speed.targets import Results

_PANELS = (
    ("frameworks", "CPU µs", "Model to client: CPU per token", "µs"),
    ("burst", "CPU µs", "A burst: CPU per event", "µs"),
    ("200", "CPU µs", "200 sessions: CPU per event", "µs"),
    ("200", "p99 ms", "200 sessions: p99 delay", "ms"),
    ("1000", "p99 ms", "1,000 sessions: p99 delay", "ms"),
    ("tools", "p50 ms", "Tool round trip: p50", "ms"),
)
_COLUMNS, _WIDTH, _HEIGHT, _MARGIN = 3, 310, 134, 16
_LABEL, _LONGEST_BAR, _ROW = 100, 120, 22


def chart(results: Results) -> str:
    panels = [panel for panel in _PANELS if panel[0] in results]
    width, height = _COLUMNS * _WIDTH + _MARGIN, -(-len(panels) // _COLUMNS) * _HEIGHT + _MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
        "<title>Turngate beside frameworks and relays that store nothing. Shorter is better.</title>",
        '<rect width="100%" height="100%" rx="8" fill="#fff"/>',
    ]
    for place, (work, figure, title, unit) in enumerate(panels):
        x, y = _MARGIN + place % _COLUMNS * _WIDTH, 2 * _MARGIN + place // _COLUMNS * _HEIGHT
        values = {relay: figures[figure] for relay, figures in results[work].items()}
        parts.append(f'<text x="{x}" y="{y}" font-weight="600">{title}</text>')
        for row, (relay, value) in enumerate(values.items(), 1):
            bar, line = max(1, round(value / max(values.values()) * _LONGEST_BAR)), y + row * _ROW
            colour = "#0b7a6b" if relay.startswith("Turngate") else "#aeb6bf"
            parts += [
                f'<text x="{x}" y="{line}">{relay}</text>',
                f'<rect x="{x + _LABEL}" y="{line - 12}" width="{bar}" height="15" fill="{colour}"/>',
                f'<text x="{x + _LABEL + bar + 6}" y="{line}">{rounded(value)} {unit}</text>',
            ]
    return "\n".join([*parts, "</svg>\n"])
