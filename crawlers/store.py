"""The crawl folder: what each fetched page said, so that none is fetched twice.

Pages are kept parsed. Their HTML would also hold the visitor's name and a token of their session.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sagkit.core.errors import SagkitError
from sagkit.core.storage import MANIFEST, new_file, new_folder, read_manifest, write_manifest


class Store:
    def __init__(self, folder: Path, site: str | None) -> None:
        """With `site` None, the folder may be a crawl of any site."""
        self.folder = folder
        if not (folder / MANIFEST).is_file():
            with new_folder(folder) as partial:
                write_manifest(partial, "crawl", {"site": site, "permission": None})
        self.manifest = read_manifest(folder, "crawl")
        if site not in (None, self.manifest["site"]):
            raise SagkitError(
                f"{folder} holds a crawl of {self.manifest['site']}. Give that --base-url, or another --cache."
            )

    def note_permission(self, text: str) -> None:
        self.manifest["permission"] = text
        write_manifest(self.folder, "crawl", self.manifest)

    def _file(self, path: str) -> Path:
        name = hashlib.sha256(path.encode()).hexdigest()
        return self.folder / "pages" / name[:2] / f"{name[2:32]}.json"

    def __len__(self) -> int:
        return sum(1 for _ in self.folder.glob("pages/*/[!.]*.json"))

    def __getitem__(self, path: str) -> Any:
        """A damaged page counts as missing, and so is fetched again."""
        try:
            return json.loads(self._file(path).read_bytes())["content"]
        except (FileNotFoundError, ValueError):
            raise KeyError(path) from None

    def __setitem__(self, path: str, content: Any) -> None:
        with new_file(self._file(path)) as partial:
            partial.write_text(json.dumps({"path": path, "content": content}), encoding="utf-8")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two crawls at once would halve the delay that the site sees."""
        try:
            held = FileLock(self.folder / ".lock", blocking=False).acquire()
        except Timeout:
            raise SagkitError(f"Another crawl is using {self.folder}. Wait for it, or stop it.") from None
        with held:
            yield
