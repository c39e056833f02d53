"""The rows of a delimited file or of JSON Lines, each with its line's number."""

import codecs
import csv
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dash_ext.integrations._importing import cells
from dash_ext.integrations._importing.source import Advance, SourceError, counted, listed

# A JSON number stays one, so that no decimal mark is guessed for it.
Cell = str | int | float
Rows = Iterator[tuple[int, dict[str, Cell]]]

# The most telling first.
STEP_NAMES = ("step", "global step", "trainer/global step", "steps", "iteration", "iter", "epoch")
_DELIMITERS = ",;\t|"
_HEAD_LINES = 200
_CHUNK = 1 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {b"PK\3\4": "a workbook or zip file", b"\x1f\x8b": "gzipped", b"PAR1": "Parquet"}


def simplified(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().lower()


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4)
        for magic, what in _NOT_TEXT.items():
            if start.startswith(magic):
                raise SourceError(f"it is {what}; save it as CSV or JSON Lines")
        for mark, encoding in _MARKS.items():
            if start.startswith(mark):
                return encoding
        if start.count(0) == 2:
            return "utf-16-le" if start[0] else "utf-16-be"
        file.seek(0)
        try:
            for _ in codecs.iterdecode(iter(lambda: file.read(_CHUNK), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            return "cp1252"
    return "utf-8-sig"


class Table:
    """A file that can be read twice, with the same rows even if it is growing."""

    def __init__(self, path: Path, advance: Advance, *, is_json: bool) -> None:
        self._path = path
        self._is_json = is_json
        self._advance = advance
        self._encoding = _encoding(path)
        self._characters: int | None = None
        self.notes: dict[str, str] = {}
        self.losses: dict[str, str] = {}
        self.open_ended = False
        # Whether 1.234 is a fraction unless the file shows otherwise.
        self.prefers_point = True
        if self._encoding == "cp1252":
            self.notes["encoding"] = "it is not UTF-8, and was read as Windows-1252"
        with path.open(encoding=self._encoding, errors="replace", newline="") as file:
            self._head = [line for _ in range(_HEAD_LINES) if (line := file.readline(_CHUNK))]
        if not "".join(self._head).strip():
            raise SourceError("it is empty")

    def rows(self) -> Rows:
        first = next(line.lstrip() for line in self._head if line.strip())
        if re.match(r"\[\s*($|[{\[])|\{\s*$", first):
            raise SourceError("it is one JSON document, and not JSON Lines: an object on each line")
        return self._objects() if self._is_json or first.startswith("{") else self._records()

    def _lines(self) -> Iterator[str]:
        characters = reported = 0
        raw = self._path.open("rb")
        with io.TextIOWrapper(raw, self._encoding, errors="replace", newline="") as file:
            for number, line in enumerate(file, 1):
                if self._characters is not None:
                    line = line[: self._characters - characters]
                    if not line:
                        break
                if "\0" in line or "\ufffd" in line:
                    raise SourceError(f"line {number:,} holds bytes that are not text")
                characters += len(line)
                self.open_ended = line[-1] not in "\r\n"
                # Files that were joined have a byte order mark each.
                yield line.lstrip("\ufeff")
                if number % 4096 == 0:
                    self._advance(raw.tell() - reported)
                    reported = raw.tell()
            self._advance(raw.tell() - reported)
        self._characters = characters

    def _cut_short(self, line: int, cause: str) -> None:
        if not self.open_ended:
            raise SourceError(f"line {line:,} {cause}")
        self.losses["end"] = f"{self._path.name} is cut short: its last line, {line:,}, is left out"

    def _objects(self) -> Rows:
        for line, text in enumerate(self._lines(), 1):
            if not text.strip():
                continue
            try:
                record = json.loads(text)
            except (ValueError, RecursionError) as error:
                self._cut_short(line, f"is not valid JSON: {getattr(error, 'msg', error)}")
                continue
            if not isinstance(record, dict):
                raise SourceError(f"line {line:,} is not a JSON object")
            yield line, dict(_flattened(record, ""))

    def _records(self) -> Rows:
        delimiter, start, header = self._header()
        self.prefers_point = delimiter == ","
        if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
            raise SourceError(f"line {start + 1} has more than one column {listed(repeated)}")
        above = [text for text in self._head[:start] if text.strip(f'{_DELIMITERS}"\r\n ')]
        if above := [text for text in above if not text.lower().lstrip('"').startswith("sep=")]:
            self.notes["title"] = f"left out: {counted(len(above), 'line')} above the header"
        width = max(place for place, name in enumerate(header) if name) + 1
        widths: dict[int, int] = {}
        lines = itertools.islice(self._lines(), start, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for record in reader:
                line, texts = start + reader.line_num, [text.strip() for text in record]
                if not any(texts) or texts == header:
                    continue
                if texts[0].startswith("#") and not any(texts[1:]):
                    self.notes["comments"] = "left out: comments, which begin with #"
                elif len(texts) < width:
                    self._cut_short(line, f"has {counted(len(texts), 'cell')}, not {width}")
                elif any(texts[width:]) or (delimiter == "," and _uneven(widths, len(texts), line)):
                    longer = line if any(texts[width:]) else widths[max(widths)]
                    raise SourceError(
                        f"line {longer:,} has more cells than the header's {width}; "
                        f"a value that holds {delimiter!r} must be in quotes"
                    )
                else:
                    yield line, dict(zip(header, texts, strict=False))
        except csv.Error as error:
            raise SourceError(
                f"line {start + reader.line_num:,} is not valid CSV: {error}"
            ) from None

    def _header(self) -> tuple[str, int, list[str]]:
        """The delimiter, how many lines come before the header, and its names.

        `csv.Sniffer` takes decimal commas for delimiters, and knows nothing of titles.
        """
        declared = re.match(r'"?sep=(.)', self._head[0], re.I)
        found = []
        for delimiter in declared[1] if declared else _DELIMITERS:
            rows = [(n, _split(text, delimiter)) for n, text in enumerate(self._head)]
            rows = [(n, row) for n, row in rows[bool(declared) :] if any(row)]
            for (start, row), (_, below) in itertools.pairwise([*rows, (0, [])]):
                names = [name for name in row if name]
                stepped = len(names) > 1 and any(simplified(name) in STEP_NAMES for name in names)
                worded = not any(map(cells.is_number, names)) and any(map(cells.is_number, below))
                if stepped or (worded and len(row) == len(below)):
                    found.append(((stepped, len(names), -start), delimiter, start, row))
                # A header is above its numbers: nothing is looked for in the midst of them.
                if stepped or (len(names) > 1 and all(map(cells.is_number, names))):
                    break
        if not found:
            raise SourceError(
                "it has no header: a line of names above numbers, "
                "divided by commas, semicolons, tabs or bars"
            )
        return max(found, key=lambda one: one[0])[1:]


def _uneven(widths: dict[int, int], width: int, line: int) -> bool:
    """Notes each width's first line. A bare comma in a number may push only empty cells out."""
    widths.setdefault(width, line)
    return len(widths) > 1


def _split(line: str, delimiter: str) -> list[str]:
    try:
        record = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [text.strip() for text in record]


def _flattened(record: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Cell]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}/")
        elif isinstance(value, str):
            yield prefix + key, value.strip()
        elif isinstance(value, bool | list):
            yield prefix + key, json.dumps(value)
        elif value is not None:
            yield prefix + key, value
