"""Metrics as plotly figures."""

import html
from collections.abc import Sequence

import numpy as np
from plotly.colors import qualitative
from plotly.graph_objects import Figure

from dash_ext.aggregates.curves import Series
from dash_ext.store.summaries.moving_sums import WEIGHTS

_FAINT, _ABANDONED = 0.25, "#999999"


def metric_figure(
    name: str, series: Sequence[Series], smoothing: float = 0, abandoned: bool = False
) -> Figure:
    """Of `series`, those with an `attempt` are abandoned tails."""
    if smoothing not in (0, *WEIGHTS):
        levels = ", ".join(map(str, WEIGHTS))
        raise ValueError(f"smoothing must be 0 or one of {levels}, not {smoothing!r}")
    hidden = 0 if abandoned else sum(one["count"] for one in series if "attempt" in one)
    series = [one for one in series if abandoned or "attempt" not in one]
    workers = list(dict.fromkeys(one["worker"] for one in series))
    # plotly reads tags in labels.
    label = html.escape(name, quote=False)
    figure = Figure()
    for one in series:
        steps, values = one["step"], one["value"]
        legend = f"worker {html.escape(one['worker'])}" if len(workers) > 1 else label
        colour = qualitative.Plotly[workers.index(one["worker"]) % len(qualitative.Plotly)]
        if "attempt" in one:
            legend, colour = f"{legend}, abandoned in attempt {one['attempt']}", _ABANDONED
        mode = "lines" if len(steps) > 1 else "markers"
        style = {"x": steps.tolist(), "mode": mode, "line_color": colour, "marker_color": colour}
        opacity = _FAINT if smoothing else 1
        figure.add_scatter(y=values.tolist(), name=legend, opacity=opacity, **style)
        if smoothing:
            averages = one["smooth"][WEIGHTS.index(smoothing)]
            figure.add_scatter(y=averages.tolist(), name=f"{legend}, smoothed {smoothing}", **style)
        for step in steps[~np.isfinite(values)][:1]:
            figure.add_vline(float(step), line_dash="dot", annotation_text="first NaN or Inf")
    shown, count = sum(len(one["step"]) for one in series), sum(one["count"] for one in series)
    note = f" (minima and maxima of {count:,} points)" if shown < count else ""
    note += f" ({hidden:,} abandoned at a resume: abandoned=True shows them)" if hidden else ""
    figure.update_layout(title=label + note, xaxis_title="step", yaxis_title=label)
    return figure
