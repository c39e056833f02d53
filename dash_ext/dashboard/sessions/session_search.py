"""Sorting and filtering sessions, as js/src/views/sessions/rows.ts does in the browser."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from dash_ext.dashboard.sessions.session_table import table_part
from dash_ext.records.metric_names import is_better_low
from dash_ext.store.digest import STATISTICS
from dash_ext.store.index.session_index import Entry

BUILT_IN = {
    "name": "name",
    "status": "state",
    "started": "created",
    "duration": "duration",
    "step": "step",
}
# Between quotes, spaces and operators are text.
_QUOTED_OR_OPERATOR = re.compile(r'("[^"]*"?)|\s*(<=|>=|!=|=|<|>)\s*')
_WORD = re.compile(r'(?:"[^"]*"?|[^\s"])+')
_CONDITION = re.compile(r'((?:"[^"]*"|[^"])+?)(<=|>=|!=|=|<|>)(.*)', re.S)
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|Infinity)", re.I | re.A)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class SessionSearch:
    """Rows are positions in `entries`."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        # Those that tell the sessions apart.
        self.telling = table_part(entries, None)["columns"]
        self._cells: dict[str, list[str | None]] = {}

    def cells(self, column: str) -> list[str | None]:
        if column not in self._cells and column in BUILT_IN:
            values = (getattr(entry.info, BUILT_IN[column]) for entry in self._entries)
            self._cells[column] = [None if value is None else str(value) for value in values]
        elif column not in self._cells:
            self._cells[column] = [row[0] for row in table_part(self._entries, [column])["values"]]
        return self._cells[column]

    def column(self, name: str) -> str:
        """`lr` means `config:lr`, and `loss` means `last:loss`."""
        is_whole = name.partition(":")[0] in ("config", *STATISTICS)
        for column in (*[name] * is_whole, f"config:{name}", f"last:{name}"):
            if any(cell is not None for cell in self.cells(column)):
                return column
        if name.lower() in BUILT_IN:
            return name.lower()
        part = table_part(self._entries, [])
        known = [*BUILT_IN, *part["config"][:20], *(f"max:{one}" for one in part["metrics"][:20])]
        raise ValueError(f"no session has {name!r}; some that there are: {', '.join(known)}")

    def filtered(self, text: str) -> tuple[list[int], list[str]]:
        """The rows that match every word, and the columns that the conditions name."""
        rows = list(range(len(self._entries)))
        named: list[str] = []
        for word in _WORD.findall(_QUOTED_OR_OPERATOR.sub(lambda m: m[1] or m[2], text)):
            test, column = self._test(word)
            rows, named = list(filter(test, rows)), named + [column] * bool(column)
        return rows, named

    def _test(self, word: str) -> tuple[Callable[[int], bool], str]:
        if not (condition := _CONDITION.fullmatch(word)):
            return lambda row: word.replace('"', "").lower() in self._words(row), ""
        name, sign, wanted = (text.replace('"', "") for text in condition.groups())
        if name == "tag" and sign not in _ORDERS:
            return lambda row: (wanted in self._entries[row].info.tags) == (sign == "="), ""
        if not wanted:
            raise ValueError(f"{word!r} lacks a value")
        cells = self.cells(column := self.column(name))
        return lambda row: _satisfies(cells[row], sign, wanted), column

    def _words(self, row: int) -> str:
        _, info, digest = self._entries[row]
        texts = [info.name, info.label, info.state, info.session_id, info.note, *info.tags]
        return "\n".join([*texts, *(digest.config.values() if digest else ())]).lower()

    def sorted(self, rows: list[int], column: str, *, reverse: bool) -> list[int]:
        """The best or the smallest first. Empty cells and NaN come last either way."""
        kind, _, name = column.partition(":")
        descending = kind == "max" or (kind == "last" and not is_better_low(name))
        cells = self.cells(column)
        known = [row for row in rows if cells[row] not in (None, "NaN")]
        known.sort(key=lambda row: _sort_key(cells[row] or ""), reverse=descending != reverse)
        return known + [row for row in rows if cells[row] in (None, "NaN")]


def _parsed(text: str) -> int | float | str:
    if re.fullmatch(r"-?\d{1,100}", text, re.A):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else text


def _sort_key(text: str) -> tuple[Any, ...]:
    """Numbers come before text, in which `run-2` comes before `run-10`."""
    if not isinstance(value := _parsed(text), str):
        return False, value
    pieces = re.split(r"([0-9]{1,100})", text.lower())
    return True, [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)]


def _satisfies(cell: str | None, sign: str, wanted: str) -> bool:
    if cell is None:
        return sign == "!="
    own, other = _parsed(cell), _parsed(wanted)
    are_numbers = not (isinstance(own, str) or isinstance(other, str))
    if sign in _ORDERS:
        return are_numbers and bool(_ORDERS[sign](own, other))
    return (own == other if are_numbers else cell.lower() == wanted.lower()) == (sign == "=")
