"""Metrics as plotly figures."""

import html

import numpy as np
from plotly.graph_objects import Figure

from dash_ext.analysis.frames import Part


def metric_figure(name: str, series: list[Part]) -> Figure:
    # plotly reads tags in labels.
    label = html.escape(name, quote=False)
    figure = Figure()
    for one in series:
        steps, values = one["step"], one["value"]
        worker = f"worker {html.escape(one['worker'])}" if len(series) > 1 else label
        mode = "lines" if len(steps) > 1 else "markers"
        figure.add_scatter(x=steps.tolist(), y=values.tolist(), name=worker, mode=mode)
        for step in steps[~np.isfinite(values)][:1]:
            figure.add_vline(float(step), line_dash="dot", annotation_text="first NaN or Inf")
    shown, count = sum(len(one["step"]) for one in series), sum(one["count"] for one in series)
    note = f" (minima and maxima of {count:,} points)" if shown < count else ""
    figure.update_layout(title=label + note, xaxis_title="step", yaxis_title=label)
    return figure
