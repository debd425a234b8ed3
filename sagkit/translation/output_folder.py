"""Incremental output for `translate`: only changed files are redone, and a user's edits are never overwritten."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from sagkit.core.errors import SagkitError
from sagkit.core.records import Record
from sagkit.core.storage import MANIFEST, locked, new_file, read_manifest, write_manifest
from sagkit.translation.discovery import SourceFile
from sagkit.translation.results import Answer, TranslatedFile

PAGE = "sagkit.html"


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


class _Entry(Record):
    """`made_from` is a hash of the file's inputs, and `written` has hashes of the contents that sagkit wrote."""

    made_from: str
    written: list[str]
    answers: list[str]
    result: TranslatedFile


class _Stored(Record):
    options: str = ""
    files: dict[str, _Entry] = {}
    answers: dict[str, Answer] = {}


class OutputFolder:
    """`options` is a hash of the model and the settings. If it changes, every file is translated again."""

    def __init__(self, path: Path, options: str) -> None:
        is_known = (path / MANIFEST).exists()
        if not is_known and (path / PAGE).exists():
            raise SagkitError(f"{path / PAGE} is not from this folder's translation. Move it, or choose another -o.")
        stored = _Stored.read(read_manifest(path, "translation"), path) if is_known else _Stored()
        self.path, self._options, self._files = path, options, stored.files
        self.answers = stored.answers if stored.options == options else {}

    @classmethod
    @contextmanager
    def opened(cls, path: Path, options: str) -> Iterator[Self]:
        """Commands take turns at a folder, since each saves the whole record that it read at its start."""
        if path.exists() and not path.is_dir():
            raise SagkitError(f"{path} is a file. Name a folder for -o.")
        with locked(path, "command is translating into", wait=True):
            yield cls(path, options)

    def _hash_on_disk(self, name: str) -> str | None:
        path = self.path / name
        return digest(path.read_bytes().hex()) if path.is_file() else "" if path.exists() or path.is_symlink() else None

    def reusable(self, file: SourceFile, context: str) -> TranslatedFile | None:
        """What was recorded, if neither the source nor the options have changed and the output is still there."""
        entry = self._files.get(file.output)
        is_same = entry and entry.made_from == digest(self._options, file.path, context)
        return entry.result if entry and is_same and self._hash_on_disk(file.output) is not None else None

    def text_of(self, file: SourceFile) -> str:
        return (self.path / file.output).read_text("utf-8", "replace")

    def is_edited(self, file: SourceFile) -> bool:
        entry = self._files.get(file.output)
        return self._hash_on_disk(file.output) not in (None, *(entry.written if entry else ()))

    def check(self, files: Sequence[SourceFile], changed: Sequence[SourceFile]) -> None:
        """Refuse to overwrite an input, or a file that the user wrote or edited."""
        inputs = {file.location.resolve() for file in files if file.location}
        for file in changed:
            if (path := self.path / file.output).resolve() in inputs:
                raise SagkitError(f"{path} is an input, and would be written over. Choose another -o.")
            if self.is_edited(file):
                cause = "has been edited since it was translated" if file.output in self._files else "already exists"
                raise SagkitError(f"{path} {cause}. Nothing was changed; move it, or choose another -o.")

    def _save(self) -> None:
        used = {key for entry in self._files.values() for key in entry.answers}
        answers = {key: answer for key, answer in self.answers.items() if key in used}
        stored = _Stored(options=self._options, files=self._files, answers=answers)
        write_manifest(self.path, "translation", stored.as_dict())

    def write(self, done: Sequence[tuple[SourceFile, str, Sequence[str], TranslatedFile, str]]) -> None:
        """Write (file, context, answer keys, record, text) tuples. A kill leaves the manifest valid."""
        self.check([], [file for file, *_ in done])
        for file, _, keys, result, text in done:
            written = [digest(text.encode().hex()), *filter(None, [self._hash_on_disk(file.output)])]
            self._files[file.output] = _Entry(made_from="", written=written, answers=list(keys), result=result)
        self._save()
        for file, context, _, _, text in done:
            with new_file(self.path / file.output) as partial:
                partial.write_bytes(text.encode())
            entry = self._files[file.output]
            entry.made_from, entry.written = digest(self._options, file.path, context), entry.written[:1]
        self._save()
