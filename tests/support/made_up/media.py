"""One of each kind of media, with markup wherever there is room for text."""

import io

import numpy as np
import pandas as pd
import PIL.Image
import plotly.graph_objects as go
from matplotlib.figure import Figure

import dash_ext

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
TEXT = f"  two spaces, a\ttab, é, 猫, 🙂\r\n{MARKUP}\n$x$ **not bold** "


def pixels(step, count=3, side=24):
    return np.random.default_rng(step).integers(0, 256, (count, side, side, 3), np.uint8)


def decoded(data):
    return np.asarray(PIL.Image.open(io.BytesIO(data)))


def every_kind(step):
    drawn = Figure(figsize=(4, 2.4))
    drawn.subplots().plot(np.sin(np.arange(40) / (step + 2)))
    bars = go.Figure(go.Bar(x=["a", MARKUP], y=[1, step + 2]))
    bars.add_layout_image(source="http://127.0.0.1:9/picture.png", sizex=1, sizey=1)
    rows = {"word": ["pear", MARKUP, "fig"], "score": [0.5, np.nan, 10.25 + step]}
    rows["id"] = [2**53 + 1, 2**53, 3]
    true = np.arange(60)
    return {
        "seen": dash_ext.Image(pixels(step), caption=["cat", MARKUP, f"step {step}"]),
        "normalised": dash_ext.Image(np.linspace(-2, 3, 64).reshape(8, 8)),
        "said": f"{step}: {TEXT}",
        "drawn": drawn,
        "bars": bars,
        "rows": pd.DataFrame(rows),
        "tone": dash_ext.Audio(np.sin(np.arange(8000) / 5), rate=8000, caption="a tone"),
        "mixed up": dash_ext.Confusion(true % 3, true // 2 % 3, ["cat", "dog", MARKUP]),
        "many classes": dash_ext.Confusion(true % 30, true % 29),
    }


def record(root=None, name="pictures", steps=(0, 10, 20), **start):
    with dash_ext.start(name, root=root, **start) as session:
        for step in steps:
            session.log({"loss": 1 / (step + 1), **every_kind(step)}, step)
    return session
