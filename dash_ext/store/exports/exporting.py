"""Writing a session as one Arrow file, or as a folder with a typed file for each table."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa

from dash_ext.records import columns, tables
from dash_ext.store.exports import flat
from dash_ext.store.exports.exported import WHOLE_SESSION, table_file
from dash_ext.store.files import atomic, checksummed_ipc, in_use, metadata
from dash_ext.store.files.json_files import is_plain_file
from dash_ext.store.read.archive import Archive
from dash_ext.store.summaries.summariser import Summariser
from dash_ext.store.write.compaction import SealedFile

# As dictionaries these take a quarter of the space, on disk and in pandas.
_DICTIONARY_COLUMNS = frozenset({"session_id", "worker_id", "kind", "name"})
_DICTIONARY = pa.dictionary(pa.int32(), pa.string())


class _Survey:
    """A first reading of a session, which fixes what the export will hold.

    An IPC file needs its dictionaries before its first row, and a live session keeps growing.
    """

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        # Taken first: if it says "finished", every row is there to be read.
        states = archive.workers()
        info = archive.info(states)
        self._rows: Counter[tuple[str, str, int]] = Counter()
        self._strings: dict[tuple[str, str], set[str]] = defaultdict(set)
        damage: dict[str, None] = {}
        for table in tables.SCHEMAS:
            cursor = archive.cursor(table)
            for batch in filter(len, cursor.read()):
                self._rows[self._stream(table, batch)] += len(batch)
                for name in _DICTIONARY_COLUMNS.intersection(batch.schema.names):
                    codes, labels = columns.codes(batch[name])
                    used = [labels[code] for code in np.flatnonzero(np.bincount(codes))]
                    self._strings[table, name].update(s for s in used if s is not None)
            damage.update(dict.fromkeys(cursor.damage()))
        self.damage = list(damage)
        self._labels = {"session": json.dumps(vars(info)), "losses": json.dumps(self.damage)}
        self._labels["tables"] = ",".join(tables.SCHEMAS)
        self._labels["workers"] = json.dumps([one.described() for one in states])

    @staticmethod
    def _stream(table: str, batch: pa.RecordBatch) -> tuple[str, str, int]:
        return table, *tables.owner(batch)

    def _batches(self, table: str) -> Iterator[pa.RecordBatch]:
        left = self._rows.copy()
        for batch in filter(len, self._archive.cursor(table).read()):
            stream = self._stream(table, batch)
            if left[stream] > 0:
                yield batch.slice(0, left[stream])
                left[stream] -= len(batch)
        if any(count > 0 and stream[0] == table for stream, count in left.items()):
            raise OSError(f"rows of {self._archive.path} vanished while it was being exported")

    def file(self, label: str) -> Iterator[bytearray]:
        """The bytes of one table's file, or of the file with the whole session."""
        whole = label == WHOLE_SESSION
        included = list(tables.SCHEMAS) if whole else [label]
        encoder = _Encoder(
            metadata.labelled(tables.FLAT if whole else tables.SCHEMAS[label], label, self._labels),
            {
                name: sorted({text for table in included for text in self._strings[table, name]})
                for name in _DICTIONARY_COLUMNS
            },
        )
        sealed = SealedFile(encoder.sample)
        yield sealed.opening
        for table in included:
            for _, batches in groupby(self._batches(table), partial(self._stream, table)):
                summariser = Summariser(table)
                for batch in batches:
                    stored = encoder.batch(flat.flatten(batch, table) if whole else batch.columns)
                    before = len(sealed.blocks)
                    yield from sealed.rows(table, batch, stored)
                    yield from sealed.summary(summariser.add(batch, len(sealed.blocks) - before))
        yield from sealed.ending([])


class _Encoder:
    """Gives every batch of a file the same types and the same dictionaries."""

    def __init__(self, schema: pa.Schema, strings: dict[str, list[str]]) -> None:
        fields = [f.with_type(_DICTIONARY) if f.name in strings else f for f in schema]
        self._schema = pa.schema(fields, schema.metadata)
        self._dictionaries = {name: columns.build(s, pa.string()) for name, s in strings.items()}
        self._codes = {name: {t: i for i, t in enumerate(s)} for name, s in strings.items()}
        self.sample = self.batch(columns.build_batch([], schema).columns)

    def batch(self, arrays: list[pa.Array]) -> pa.RecordBatch:
        encoded = list(map(self._column, self._schema, arrays))
        return pa.RecordBatch.from_arrays(encoded, schema=self._schema)

    def _column(self, field: pa.Field, array: pa.Array) -> pa.Array:
        if field.name not in self._codes:
            return array.cast(field.type)
        own = array.dictionary_encode()
        codes = list(map(self._codes[field.name].get, own.dictionary.to_pylist()))
        indices = columns.build(codes, pa.int32()).take(own.indices)
        return pa.DictionaryArray.from_arrays(indices, self._dictionaries[field.name], safe=False)


def check_free_file(target: Path, overwrite: bool) -> None:
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder; a file cannot be exported over it")
    if os.path.lexists(target) and not overwrite:
        raise atomic.already_exists(target)


def export_file(archive: Archive, target: Path, *, overwrite: bool) -> list[str]:
    """Write the one-file export, and return what was lost from the source."""
    check_free_file(target, overwrite)
    survey = _Survey(archive)
    with atomic.draft(target) as draft:
        atomic.write_durably(draft, survey.file(WHOLE_SESSION))
        atomic.publish(draft, target, overwrite=overwrite)
    return survey.damage


def _is_sealed(file: Path) -> bool:
    with file.open("rb") as opened:
        return next(checksummed_ipc.scan(opened), None) is not None


def _check_replaceable(folder: Path, target: Path) -> None:
    """A name such as `metrics.arrow` does not make a file ours; our checksums in it do."""
    names = {table_file(folder, table) for table in tables.SCHEMAS}
    if not folder.is_dir() or not all(
        file in names and is_plain_file(file) and _is_sealed(file) for file in folder.iterdir()
    ):
        raise FileExistsError(f"{target} holds more than an earlier export, so it is not replaced")


def export_folder(archive: Archive, target: Path, *, overwrite: bool) -> list[str]:
    """Write a file for each table, and return what was lost from the source."""
    taken = os.path.lexists(target) and not (target.is_dir() and not os.listdir(target))
    if taken and not overwrite:
        raise atomic.already_exists(target)
    if taken:
        _check_replaceable(target, target)
    survey = _Survey(archive)
    with atomic.draft(target) as draft, atomic.draft(target) as previous:
        draft.mkdir()
        for table in tables.SCHEMAS:
            atomic.write_durably(table_file(draft, table), survey.file(table))
        try:
            if taken:
                in_use.rename(target, previous)
                # Something may have been saved there while the export was written.
                _check_replaceable(previous, target)
            elif target.is_dir():
                in_use.remove_empty(target)
            in_use.rename(draft, target)
        finally:
            if previous.exists() and not target.exists():
                in_use.rename(previous, target)
    return survey.damage
