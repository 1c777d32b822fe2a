"""The look that all charts share: axes, labels and series."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import wrap
from typing import Any

from gpuprobe.reports.charts.theme import FONT, LETTERS, SERIES, SYMBOLS
from gpuprobe.reports.page import Figure
from gpuprobe.roofline.names import shortened
from gpuprobe.units import quantity

Json = dict[str, Any]


def plain(text: str) -> str:
    """plotly reads tags and entities in every label."""
    return html.escape(text, quote=False)


def hover(title: str, *lines: str) -> str:
    return "<br>".join([f"<b>{plain(title)}</b>", *(plain(line) for line in lines if line)])


def figure(traces: list[Json], x: Json, y: Json, height: int = 300, **layout: Any) -> Figure:
    named = sum(trace.get("showlegend", "name" in trace) for trace in traces)
    sizing = "constant" if any("customdata" in trace for trace in traces) else "trace"
    return {
        "data": [{"hoverinfo": "text", "showlegend": "name" in trace} | trace for trace in traces],
        "layout": {
            "height": height,
            "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
            "font": {"family": FONT, "size": 12, "color": "muted"},
            "paper_bgcolor": "surface",
            "plot_bgcolor": "surface",
            "hovermode": "closest",
            "hoverlabel": {"bgcolor": "surface", "bordercolor": "faint", "font": {"color": "ink"}, "align": "left"},
            "showlegend": named > 1,
            "legend": {
                "orientation": "h",
                "x": 0,
                "y": 1.01,
                "yanchor": "bottom",
                "traceorder": "normal",
                "itemsizing": sizing,
            },
            "xaxis": x,
            "yaxis": y,
            "_narrow": {"height": height + 12 * named * (named > 3)},  # the legend takes more lines
        }
        | layout,
    }


def axis(title: str = "", **options: Any) -> Json:
    """Unseen ticks keep the labels apart at the corner. With every label hidden as too wide, plotly would fail."""
    heading = {"text": plain(title), "standoff": 8, "font": {"size": 12}}
    ticks = {"tickangle": 0, "ticks": "outside", "ticklen": 4, "tickcolor": "surface", "ticklabeloverflow": "allow"}
    return {"title": heading, "gridcolor": "grid", "zeroline": False, "automargin": True} | ticks | options


def briefly(titled: Json, title: str) -> Json:
    """The axis with a shorter title where the chart is narrow."""
    return titled | {"title": titled["title"] | {"_narrow": {"text": plain(title)}}}


def linear_axis(title: str, **options: Any) -> Json:
    return axis(title, **{"rangemode": "tozero", "tickformat": ",~r"} | options)


def log_axis(title: str, low: float, high: float, unit: str | None = None) -> Json:
    """Ticks at powers of ten, or at 1, 2 and 5 times them where the range is short."""
    steps = (1,) if high / low > 400 else (1, 2, 5)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    labels = [_round_quantity(tick, unit) if unit else _tick_text(tick) for tick in ticks]
    return axis(title, type="log", range=[math.log10(low), math.log10(high)], tickvals=ticks, ticktext=labels)


def _tick_text(value: float) -> str:
    return f"{value:,.12g}" if 1e-4 < value < 1e6 else f"{value:.0e}".replace("e+0", "e").replace("e-0", "e-")


def _round_quantity(value: float, unit: str) -> str:
    digits, _, name = quantity(value * (1 + 1e-9), unit).partition(" ")
    return f"{float(digits.replace(',', '')):,g} {name}"


def binary_axis(title: str, values: Sequence[float], unit: str | None = "B") -> Json:
    """Ticks at powers of two, few enough for a phone."""
    low, high = math.log2(min(values)), math.log2(max(values))
    step = max(1, math.ceil((high - low) / (5 if unit else 7)))
    step = 5 if step in (3, 4, 5) and high - low > 14 else step
    ticks = [2.0**power for power in range(math.ceil(low), math.floor(high) + 1) if power % step == 0]
    labels = [quantity(tick, unit) if unit else f"{tick:g}" for tick in ticks]
    margin = max(0.03 * (high - low), 0.1)
    span = [(low - margin) * math.log10(2), (high + margin) * math.log10(2)]
    return axis(title, type="log", range=span, tickvals=ticks, ticktext=labels)


def thinned(ticked: Json, most: int = 3) -> Json:
    """A logarithmic axis with so few ticks where the chart is narrow."""
    low, high = ticked["range"]
    inside = [at for at, tick in enumerate(ticked["tickvals"]) if low <= math.log10(tick) <= high]
    kept = inside[:: math.ceil(len(inside) / most) or 1]
    return ticked | {"_narrow": {key: [ticked[key][at] for at in kept] for key in ("tickvals", "ticktext")}}


def category_axis(labels: Sequence[str]) -> Json:
    """Rows by position, first on top, so that two with one name stay apart."""
    rows = list(range(len(labels)))
    ticks: Json = {"tickvals": rows, "ticktext": [f"{plain(label)} " for label in labels], "tickfont": {"color": "ink"}}
    short = ["<br>".join(map(plain, _in_two(shortened(label, 36)))) for label in labels]
    return axis(range=[len(rows) - 0.5, -0.5], showgrid=False, fixedrange=True, _narrow={"ticktext": short}, **ticks)


def _in_two(label: str) -> list[str]:
    lines = wrap(label, 18, break_on_hyphens=False)
    return lines if len(lines) <= 2 or " " in label else [label[:18], label[18:]]


def label(text: str, x: float, y: float, colour: str = "muted", **options: Any) -> Json:
    """On a logarithmic axis, plotly wants the position's logarithm."""
    font = {"color": LETTERS.get(colour, colour), "size": 11.5}
    return {"text": text, "x": x, "y": y, "showarrow": False, "font": font} | options


@dataclass(frozen=True)
class Style:
    colour: str
    symbol: str = "circle"
    dash: str = "solid"

    @classmethod
    def nth(cls, place: int, published: bool = False) -> "Style":
        """Shape repeats what colour says. Published figures are hollow and dotted."""
        colour, symbol = SERIES[place % len(SERIES)], SYMBOLS[(place + place // len(SERIES)) % len(SYMBOLS)]
        return cls(colour, f"{symbol}-open", "dot") if published else cls(colour, symbol)


def curve(name: str, x: Sequence[float], y: Sequence[float | None], hovers: Sequence[str], style: Style) -> Json:
    return {
        "type": "scatter",
        "mode": "lines+markers" if len(x) < 150 else "lines",
        "name": plain(name),
        "x": list(x),
        "y": list(y),
        "hovertext": list(hovers),
        "cliponaxis": False,
        "line": {"color": style.colour, "width": 2, "dash": style.dash},
        "marker": {"color": style.colour, "symbol": style.symbol, "size": 6 if len(x) < 25 else 4},
    }


def bars(labels: Sequence[str], values: Sequence[float], texts: Sequence[str], title: str) -> Figure:
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": list(range(len(labels))),
        "x": list(values),
        "text": [plain(text) for text in texts],
        "_narrow": {"text": [plain(text).replace(" (", "<br>(") for text in texts]},
        "textposition": "outside",
        "textfont": {"color": "ink"},
        "cliponaxis": False,
        "constraintext": "none",
        "width": 0.56 if len(labels) > 4 else 0.4,
        "hovertext": [hover(*pair) for pair in zip(labels, texts, strict=True)],
        "marker": {"color": "blue"},
    }
    x = linear_axis(title, range=[0, 1.45 * max(values, default=1)], nticks=5)
    x["_narrow"] = {"range": [0, (3.6 if any(" (" in text for text in texts) else 2) * max(values, default=1)]}
    if values and max(values) > 100 * min(values):
        x = thinned(log_axis(f"{title}, logarithmic", min(values) / 3, max(values) * 30))
        x["_narrow"]["range"] = [x["range"][0], x["range"][1] + 0.5 * (x["range"][1] - x["range"][0])]
    return figure([trace] if labels else [], x, category_axis(labels), height=max(260, 70 + 38 * len(labels)))
