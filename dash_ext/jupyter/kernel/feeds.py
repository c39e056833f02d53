"""Widgets that a background thread keeps live, without the server extension.

While a cell runs, the kernel can send but not answer. So a feed pushes every part that any view
could want, and the controls work on that alone, but for earlier media. Views are thin: the code and
the data are sent once, however many views there are.
"""

import threading
import time
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from dash_ext.aggregates.frames import MIME_TYPE, pack
from dash_ext.capture.faults import Faults
from dash_ext.capture.sessions.lifecycle import lifecycle
from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.dashboard.comparison.overview import Comparison
from dash_ext.dashboard.media.recorded import MediaAnswer, MediaQuery, MediaSeries
from dash_ext.dashboard.state import PARTS, DashboardState
from dash_ext.display import static_view
from dash_ext.display.assets import read_asset, whole_plotly
from dash_ext.jupyter.kernel import bundles, client, media_feed, widget_pictures
from dash_ext.jupyter.kernel.bundles import Bundle, Content
from dash_ext.store.files import launched
from dash_ext.store.index.catalog import open_archive

# One message a feed at most this often. Past 1,000 a second the server drops the user's output.
_PUSH_SECONDS = 0.5
_PAUSE_PER_MESSAGE = 0.25
# The share of the kernel's time that pushing may take, and the bytes a second that it may send.
_TIME_SHARE, _BYTES_PER_SECOND = 0.02, 1 << 20

_VIEW_MODULE = """
export default {
  async render({ model, el, host }) {
    const { exports } = await host.getWidget(model.get("_code"));
    return exports.show(model, el, host);
  },
};
"""


class _Code(anywidget.AnyWidget):
    _esm = traitlets.Unicode().tag(sync=True)
    _css = traitlets.Unicode().tag(sync=True)
    # plotly, which is sent only once there is a model to draw.
    treemap = traitlets.Unicode().tag(sync=True)
    # All of plotly, once there is a logged figure.
    plotly = traitlets.Unicode().tag(sync=True)


_shared_code: _Code | None = None


def _code() -> _Code:
    global _shared_code
    # `Widget.close_all` closes it too.
    if _shared_code is None or _shared_code.comm is None:
        _shared_code = _Code(_esm=read_asset("widget.js"), _css=read_asset("dashboard.css"))
    return _shared_code


class _MediaFeed(anywidget.AnyWidget):
    _esm = "export default {};"
    latest_media = traitlets.Bytes().tag(sync=True)

    def __init__(self) -> None:
        self._latest = media_feed.LatestMedia()
        super().__init__()
        self.on_msg(lambda _, message, buffers: media_feed.reply(self, message, self.media_items))

    def media_items(self, query: MediaQuery) -> MediaAnswer:
        raise NotImplementedError

    def push_media(self, series: list[tuple[int, MediaSeries]], *, has_figures: bool) -> int:
        if has_figures and not _code().plotly:
            _code().plotly = whole_plotly()
        if (frame := self._latest.frame(series, self.media_items)) is not None:
            self.latest_media = frame
        return len(frame or b"")


class _Feed(_MediaFeed):
    """A frame for each part of one recording or, without a path, of the current session."""

    _names = traitlets.List(list(PARTS)).tag(sync=True)

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._have: dict[str, str] = {}
        self._lock = threading.Lock()
        self.views = 0
        self.dashboard = DashboardState(open_archive(path or lifecycle.shown_path()))
        super().__init__()
        self.add_traits(**{name: traitlets.Bytes().tag(sync=True) for name in PARTS})

    def media_items(self, query: MediaQuery) -> MediaAnswer:
        return self.dashboard.media_items(query)

    def push(self) -> int:
        """Send what has changed, in one message, and return its size."""
        with self._lock:
            session = lifecycle.latest if self._path is None else None
            path = self.dashboard.archive.path if session is None else launched.shown(session.path)
            if not self.dashboard.shows(path) and path.exists():
                self.dashboard = DashboardState(open_archive(path))
                self._latest = media_feed.LatestMedia()
            parts = self.dashboard.changes(PARTS, self._have)
            frames = {name: pack({"parts": {name: part}}) for name, part in parts.items()}
            if parts.get("models", {}).get("models") and not _code().treemap:
                _code().treemap = read_asset("treemap.js")
            size = sum(map(len, frames.values()))
            with self.hold_sync():
                if "media" in parts:
                    series = [(0, one) for one in parts["media"]["series"]]
                    size += self.push_media(series, has_figures=self.dashboard.media.has_figures)
                for name, frame in frames.items():
                    setattr(self, name, frame)
            self._have |= {name: part["revision"] for name, part in parts.items()}
        return size


class _ComparisonFeed(_MediaFeed):
    _names = traitlets.List(["comparison"]).tag(sync=True)
    comparison = traitlets.Bytes().tag(sync=True)

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._have = ""
        self.views = 0
        super().__init__()

    def media_items(self, query: MediaQuery) -> MediaAnswer:
        return self._comparison.media_items(query)

    def push(self) -> int:
        # What was last sent stays on screen if a session is deleted.
        if not all(path.exists() for path in self._comparison.paths):
            return 0
        part = self._comparison.part()
        if part["revision"] == self._have:
            return 0
        self._have = part["revision"]
        series = [(n, s) for one in part["media"] for n, s in enumerate(one["series"]) if s]
        with self.hold_sync():
            self.comparison = frame = pack({"parts": {"comparison": part}})
            return len(frame) + self.push_media(series, has_figures=self._comparison.has_figures)


class _Pusher:
    """The one thread behind all feeds. It ends when no view is left."""

    def __init__(self) -> None:
        self.feeds: dict[Path | tuple[Path, ...] | None, _Feed | _ComparisonFeed] = {}
        self._faults = Faults()
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def watched(self) -> list[_Feed | _ComparisonFeed]:
        return [feed for feed in list(self.feeds.values()) if feed.views]

    def start(self) -> None:
        if self._thread is None and self.watched():
            self._stop.clear()
            self._thread = threading.Thread(target=self._run, name="dash_ext-widgets", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        if self._thread is not None:
            self._stop.set()
            self._thread.join(5)
            self._thread = None

    def _run(self) -> None:
        pause, stopping = _PUSH_SECONDS, False
        while not stopping:
            # One more round after the signal, so that views end on the final state.
            stopping = self._stop.wait(pause)
            start, sizes = time.thread_time(), []
            for feed in self.watched():
                with self._faults.guard("updating widgets"):
                    sizes.append(feed.push())
            pause = max(
                _PUSH_SECONDS,
                _PAUSE_PER_MESSAGE * sum(map(bool, sizes)),
                sum(sizes) / _BYTES_PER_SECOND,
                min(5, (time.thread_time() - start) / _TIME_SHARE),
            )


pusher = _Pusher()


class _FedView(anywidget.AnyWidget):
    _esm = _VIEW_MODULE
    _code = anywidget.WidgetTrait().tag(sync=True)
    _feed = anywidget.WidgetTrait().tag(sync=True)
    _view = traitlets.Unicode().tag(sync=True)
    # Narrows the view to some devices, or to one tensor.
    _only = traitlets.List(traitlets.Unicode()).tag(sync=True)
    _counted = False

    def __init__(self, feed: _Feed | _ComparisonFeed, view: str, **traits: Any) -> None:
        feed.push()
        super().__init__(_code=_code(), _feed=feed, _view=view, **traits)
        if client.is_live():
            feed.views += 1
            self._counted = True
            pusher.start()

    def over(self, picture: Bundle, **shown: object) -> Content:
        """An output with this view, and the picture for front ends that cannot draw it."""
        plain = super()._repr_mimebundle_() if self.comm is not None else None
        if plain is None:
            return Content(picture, {})
        # Colab draws a custom widget only if its output has this metadata.
        reference, metadata = plain
        # JupyterLab prefers our own type, whose renderer shows the picture if the widget is gone.
        return Content(reference | picture | {MIME_TYPE: {"view": "widget", **shown}}, metadata)

    def close(self) -> None:
        if self._counted:
            self._counted = False
            self._feed.views -= 1
            if not pusher.watched():
                pusher.stop()
        super().close()


class ComparisonView(_FedView):
    def __init__(self, comparison: Comparison) -> None:
        feed = pusher.feeds.get(comparison.paths)
        if feed is None or feed.comm is None:
            feed = pusher.feeds[comparison.paths] = _ComparisonFeed(comparison)
        super().__init__(feed, "compare")


class DashboardWidget(_FedView):
    _sections: tuple[str, ...] = static_view.SECTIONS

    def __init__(self, path: Path | None, view: str, **traits: Any) -> None:
        if path is None:
            lifecycle.shown().flush()
        feed = pusher.feeds.get(path)
        if feed is None or feed.comm is None:
            feed = pusher.feeds[path] = _Feed(path)
        self._path = path
        super().__init__(feed, view, **traits)

    def _repr_mimebundle_(self, **options: Any) -> Content:
        if (session := self._session()) is not None:
            session.flush()
        self._feed.push()
        dashboard = self._feed.dashboard
        picture = bundles.picture(dashboard, self._sections)
        if not client.is_live():
            return Content(picture, {})
        target = bundles.target(dashboard.archive.path, follows=self._path is None)
        return self.over(picture, sections=self._sections, **target)

    def _ipython_display_(self) -> None:
        widget_pictures.display(self._repr_mimebundle_, self._progress)

    def _session(self) -> Recorder | None:
        """The one that it shows, if that is this process's latest."""
        session = lifecycle.latest
        is_shown = session is not None and self._path in (None, session.path)
        return session if session and is_shown and session.path.exists() else None

    def _progress(self) -> object:
        session = self._session()
        return session and bundles.progress(session)
