"""A line of the user's code. Its text is never recorded."""

from dataclasses import dataclass
from pathlib import PureWindowsPath


@dataclass(frozen=True)
class Location:
    # A script's or a module's path, or None in a notebook's cell.
    file: str | None
    # The number that the cell had when it ran, as in `[3]`.
    cell: int | None
    # From 1.
    line: int
    # The notebook's own id of the cell, if the front end sent one.
    cell_id: str | None = None

    def __str__(self) -> str:
        # A Windows path may have either kind of slash.
        where = f"cell [{self.cell}]" if self.file is None else PureWindowsPath(self.file).name
        return f"{where}, line {self.line}"


@dataclass(frozen=True)
class CodeFrame:
    """One call in a traceback."""

    location: Location
    function: str
