"""The checkpoints that a run has left."""

from typing import cast

from dash_ext.records.events import Checkpoint, CheckpointRemoved, Event
from dash_ext.store.read.resumes import Resumes

_MOST_PATHS = 10_000


class Checkpoints:
    def __init__(self, resumes: Resumes) -> None:
        self._resumes = resumes
        # A path holds only what was saved there last.
        self._by_path: dict[str, Event[Checkpoint]] = {}
        self.has_saved = False

    def add(self, event: Event[object]) -> None:
        if isinstance(event.details, CheckpointRemoved):
            known = self._by_path.get(event.details.path)
            if known is not None and known.time <= event.time:
                del self._by_path[event.details.path]
        elif isinstance(event.details, Checkpoint):
            saved = cast(Event[Checkpoint], event)
            self.has_saved = True
            known = self._by_path.pop(saved.details.path, saved)
            self._by_path[saved.details.path] = max(saved, known, key=lambda one: one.time)
            if len(self._by_path) > _MOST_PATHS:
                del self._by_path[next(iter(self._by_path))]

    def usable(self) -> list[Event[Checkpoint]]:
        """The oldest first, without those that hold NaN or that a resume has abandoned."""
        found = (
            one
            for one in self._by_path.values()
            if one.details.is_finite is not False
            and not self._resumes.abandons(one.worker, one.attempt, one.time, one.step)
        )
        return sorted(found, key=lambda one: one.time)
