"""Keeping the rounds of federated learning, or of meta-learning, in one session.

Their first rounds cannot be told from a sweep, so each copy gets a session. Once the copied
model turns out to learn from them, those sessions are taken into one.
"""

from pathlib import Path

from dash_ext.capture.sessions.recorder import Recorder
from dash_ext.frameworks.training import CopiedModel, ModelCopy
from dash_ext.records import automatic
from dash_ext.records.structs import Row
from dash_ext.store.read.session_folder import SessionFolder


class CopySessions(dict[Path, tuple[ModelCopy, Recorder]]):
    """The sessions that copies have begun since the last pause."""

    def resumed(self, recorder: Recorder) -> None:
        if (known := self.get(recorder.path)) is not None:
            recorder.names_with_steps.update(known[1].names_with_steps)
            self[recorder.path] = known[0], recorder

    def take(self, source: CopiedModel) -> list[Recorder]:
        paths = [path for path, (copy, _) in self.items() if copy.source is source]
        return [self.pop(path)[1] for path in paths]


def take_in(target: Recorder, closed: Recorder, suffix: str) -> None:
    """Move a copy's metrics, tensors and media to the end of `target`.

    `suffix` is what the automatic metrics of copies have there.
    """
    folder, shift = SessionFolder(closed.path), target.clock.completed

    def move(row: Row) -> Row:
        step = row["step"] + shift * (row["name"] not in closed.names_with_steps)
        return row | {"step": step, "name": automatic.with_suffix(row["name"], suffix)}

    for table in ("metrics", "tensors", "media"):
        target.writer.write_again(table, folder.cursor(table).read(), move)
    target.clock.skip_to(shift + closed.clock.completed)
