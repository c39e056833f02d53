"""Putting our functions in the place of a library's, and taking them out again."""

from types import ModuleType
from typing import Any


class Replacements:
    def __init__(self) -> None:
        self.is_active = True
        self._made: list[tuple[Any, str, Any, Any]] = []

    def make(self, owner: Any, name: str, ours: Any) -> None:
        # An object's own methods go with the object, which must not be kept alive for this.
        if isinstance(owner, type | ModuleType):
            self._made.append((owner, name, getattr(owner, name), ours))
        setattr(owner, name, ours)

    def remove(self) -> None:
        """Where another tool has wrapped our function since, ours stays and has to pass on."""
        self.is_active = False
        while self._made:
            owner, name, original, ours = self._made.pop()
            if getattr(owner, name, None) is ours:
                setattr(owner, name, original)
