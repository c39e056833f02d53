"""A table of metrics, wide or long, as points."""

import re
from collections.abc import Iterable
from decimal import Decimal

from dash_ext.capture.arguments import MAX_STEP
from dash_ext.integrations._importing import cells, table_columns
from dash_ext.integrations._importing.draft import Draft
from dash_ext.integrations._importing.source import (
    Advance,
    Choices,
    Source,
    SourceError,
    counted,
    listed,
)
from dash_ext.integrations._importing.table_columns import Column
from dash_ext.integrations._importing.table_rows import STEP_NAMES, Cell, Table, simplified

_TIME_NAMES = ("wall time", "walltime", "timestamp", "time", "datetime", "date")
_NAME_NAMES = ("name", "tag", "metric", "metric name", "key", "variable")
# Rows that differ in these belong to different curves.
_GROUP_NAMES = ("run", "run name", "run id", "dir name", "split", "phase", "stage", "mode")
# How TensorBoard names a download, which is the only place that has its tag.
_DOWNLOAD = re.compile(r"run[-_].*?[-_]tag-(.+?)( ?\(\d+\))?")


def read(source: Source, draft: Draft, choices: Choices, advance: Advance) -> None:
    table = Table(source.path, advance, is_json=source.format == "jsonl")
    columns = table_columns.survey(table.rows())
    if not columns:
        raise SourceError("it has no rows")
    for name in filter(None, (choices.step, *choices.skip)):
        if name not in columns:
            raise SourceError(f"it has no column {name!r}, only {listed(columns)}")
    kept = {name: c for name, c in columns.items() if name not in choices.skip}
    reader = _Reader(kept, choices, table, source)
    skipped = first_skipped = 0
    for index, (line, row) in enumerate(table.rows()):
        if points := reader.points(line, row):
            if (step := reader.step(line, row, index)) is None:
                skipped, first_skipped = skipped + 1, first_skipped or line
                continue
            time = reader.time(line, row)
            for name, value in points:
                draft.point(name, step, time, value)
    if not draft.points:
        raise SourceError("; ".join(["it has no numbers to import", *reader.notes]))
    draft.notes += [*table.notes.values(), *reader.notes]
    if skipped:
        draft.notes.append(
            f"left out: {counted(skipped, 'row')} with no step, the first on line {first_skipped:,}"
        )
    draft.losses += table.losses.values()
    draft.open_ended = table.open_ended


def _named(columns: Iterable[str], names: Iterable[str]) -> list[str]:
    return [column for name in names for column in columns if simplified(column) == name]


def _is_time(first: Cell | None) -> bool:
    """A column called `time` is as often a duration, which is a metric."""
    values = [cells.number(str(first), mark) for mark in (cells.POINT, cells.COMMA)]
    return bool(cells.date(str(first))) or any(v and cells.since_epoch(v) for v in values)


class _Reader:
    """Knows each column's part."""

    def __init__(
        self, columns: dict[str, Column], choices: Choices, table: Table, source: Source
    ) -> None:
        filled = {name: c for name, c in columns.items() if c.first is not None}
        self._step = choices.step or next(iter(_named(filled, STEP_NAMES)), None)
        times = _named(filled, _TIME_NAMES)
        self._time = next((name for name in times if _is_time(filled[name].first)), None)
        value = next(iter(_named(filled, ["value"])), None)
        naming = _named(filled, _NAME_NAMES) or _named(columns, _NAME_NAMES)
        self._name = naming[0] if value and naming else None
        self._groups = [name for name in _named(filled, _GROUP_NAMES) if filled[name].text]
        parts = {self._step, self._time, self._name, *self._groups}
        rest = [name for name in filled if name not in parts]
        wide = [name for name in rest if name and filled[name].has_numbers]
        # Each column of values, and its metric's name.
        self._values = {name: name for name in ([value] if self._name and value else wide)}
        if value and wide == [value] and not self._name:
            download = _DOWNLOAD.fullmatch(source.path.stem)
            self._values[value] = download[1] if download else "value"
        numeric = {n: c for n, c in filled.items() if n in (self._step, self._time, *self._values)}
        self._marks = (
            dict.fromkeys(numeric, choices.decimal)
            if choices.decimal
            else table_columns.decimal_marks(numeric, prefers_point=table.prefers_point)
        )
        self.notes = self._describe(columns, [name for name in rest if name not in self._values])

    def _describe(self, columns: dict[str, Column], unused: list[str]) -> list[str]:
        notes = []
        if self._step is None:
            notes.append("it has no step column, so rows are numbered from 0; --step names one")
        if self._time is None:
            notes.append("it has no times, so its rows have none, and it is dated by its import")
        elif (moment := cells.date(str(columns[self._time].first))) and not moment.tzinfo:
            notes.append(f"column {self._time!r} has no time zone, and was read as local time")
        kinds = {
            "left out, as they hold no numbers": [
                name
                for name, c in columns.items()
                if name and not c.has_numbers and (name in unused or c.first is None)
            ],
            "left out, beside the names and values": [
                name for name in unused if name and columns[name].has_numbers
            ],
            "percentages were read as fractions in": [
                name for name in self._values if columns[name].has_percent
            ],
            "points were read as thousands separators in": [
                name
                for name, mark in self._marks.items()
                if mark == cells.COMMA and "." in (columns[name].ambiguous or (0, ""))[1]
            ],
        }
        notes += [f"{kind}: {listed(names)}" for kind, names in kinds.items() if names]
        return notes + ["left out: a column without a name"] * ("" in unused)

    def points(self, line: int, row: dict[str, Cell]) -> list[tuple[str, float]]:
        prefix = "".join(f"{row[group]}/" for group in self._groups if row.get(group, "") != "")
        found = []
        for column, cell in row.items():
            if column in self._values and (value := self._number(line, column, cell)) is not None:
                name = self._values[column] if self._name is None else str(row.get(self._name, ""))
                if not name:
                    raise SourceError(f"line {line:,} has a value and no {self._name!r}")
                found.append((prefix + name, value))
        return found

    def step(self, line: int, row: dict[str, Cell], index: int) -> int | None:
        if self._step is None:
            return index
        cell = row.get(self._step, "")
        if not isinstance(cell, str) or cell.isdecimal():
            step: Decimal | None = Decimal(cell)
        elif cell.lower() in cells.MISSING:
            return None
        else:
            step = cells.exact(cell, self._marks[self._step])
        if step is None or not step.is_finite() or abs(step) > MAX_STEP or step != int(step):
            raise SourceError(
                f"line {line:,}: {_quoted(cell)} in column {self._step!r} is not a step, "
                "which is a whole number; mend the line, or name another column with --step"
            )
        return int(step)

    def time(self, line: int, row: dict[str, Cell]) -> int | None:
        if self._time is None or (cell := str(row.get(self._time, ""))).lower() in cells.MISSING:
            return None
        if moment := cells.date(cell):
            return cells.microseconds(moment)
        value = self._number(line, self._time, row[self._time])
        if value is None or (time := cells.since_epoch(value)) is None:
            raise self._refusal(line, self._time, cell, "a time")
        return time

    def _number(self, line: int, column: str, cell: Cell) -> float | None:
        if not isinstance(cell, str):
            return cell if isinstance(cell, float) else float(Decimal(cell))
        if cell.lower() in cells.MISSING:
            return None
        if (value := cells.number(cell, self._marks[column])) is None:
            raise self._refusal(
                line, column, cell, "a time" if column == self._time else "a number"
            )
        return value

    def _refusal(self, line: int, column: str, cell: Cell, wanted: str) -> SourceError:
        return SourceError(
            f"line {line:,}: {_quoted(cell)} in column {column!r} is not {wanted}; "
            "mend it, or leave the column out with --skip"
        )


def _quoted(cell: Cell) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:40]}…")
