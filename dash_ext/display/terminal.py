"""Text for terminals."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from dash_ext.store.read.archive import SessionInfo

# Control characters, line separators, marks that reverse the text's direction, and the surrogates
# that stand for a path's undecodable bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(line: str) -> str:
    """Escapes whatever in a user's text a terminal would act on."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], line)


def aligned(
    rows: Sequence[Sequence[str]], *, least: Sequence[int] = (), right: Sequence[int] = ()
) -> list[str]:
    """The lines of a table. `least` has the first columns' widths, and `right` column numbers."""
    # Importing it takes longer than most of what imports this module.
    from tabulate import tabulate

    if not rows:
        return []
    # tabulate has no minimum widths, so a first row holds the columns open.
    table = tabulate(
        [["-" * width for width in least or [1]], *rows],
        tablefmt="plain",
        colalign=["right" if number in right else "left" for number in range(len(rows[0]))],
        disable_numparse=True,
        preserve_whitespace=True,
    )
    return table.split("\n")[1:]


def sessions_text(
    sessions: Sequence[tuple[Path, SessionInfo]],
    root: Path,
    columns: Mapping[str, list[str]] | None = None,
) -> str:
    if not sessions:
        return printable(f"There are no sessions in {root}.")
    rows: list[tuple[str, ...]] = [("session", "status", "step", "name")]
    rows += [
        (info.session_id, info.state, "" if info.step is None else f"{info.step:,}", info.name)
        for _, info in sessions
    ]
    for name, own in (columns or {}).items():
        rows = [(*row, cell) for row, cell in zip(rows, [name, *own], strict=True)]
    if not columns and any(info.label for _, info in sessions):
        labels = ["changed", *(info.label for _, info in sessions)]
        rows = [(*row, label) for row, label in zip(rows, labels, strict=True)]
    cells = [list(map(printable, row)) for row in rows]
    return "\n".join(aligned(cells, least=(22, 10, 10), right=(2,)))
