"""Where a dataset's rows came from, whom to credit, and under which licences."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from datasets import DatasetDict

from sagkit.core.settings import flatten
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.schema.record import DatasetRecord, ReadOptions, Step
from sagkit.data.schema.rows import cells
from sagkit.execution.settings import Execution
from sagkit.languages.table import LANGUAGES

# Steps that leave the training pairs as they are, or that loading a pushed run does again.
_REPEATABLE_STEPS = ("hold_out", "rag", "sag", "review")
_CRAWLED = ("atcoder", "codenet", "condefects")
_LICENCE_COLUMNS = ("licence", "license")


class Credit(NamedTuple):
    citation: str | None
    licence: str | None


class MergedPart(DatasetRecord):
    """The record of one input of a `merge` step, with the sizes of its splits."""

    rows: dict[str, int]


def merged_parts(step: Step) -> list[MergedPart]:
    parts = step["settings"].get("parts", ()) if step["name"] == "merge" else ()
    return [cast(MergedPart, {"source_language": None, "target_language": None, **part}) for part in parts]


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, with those of a merge's inputs before it."""
    for step in steps:
        for part in merged_parts(step):
            yield from all_steps(part["steps"])
        yield step


def task_of(record: DatasetRecord) -> str:
    """The Hub's name for the task."""
    return "translation" if record["source_language"] in LANGUAGES else "text-generation"


def origin_of(record: DatasetRecord) -> str:
    """Where the rows came from: "hub", "own", "catalogue", "demo", "unknown", "extract", "merge", or a crawled site."""
    for step in record["steps"][how_read(record)["after_steps"] :][:1]:
        if step["name"] in ("extract", "merge"):
            return step["name"]
    if read := record.get("read"):
        return "hub" if read["hub"] else "own" if read["from"] else "unknown"
    if "revision" in record:
        return "hub"
    if "modified_files" in record:
        return "catalogue"
    if record.get("origin") in _CRAWLED:
        return str(record["origin"])
    return "demo" if record.get("synthetic") else "own" if record["name"] else "unknown"


def how_read(record: DatasetRecord) -> ReadOptions:
    plain: ReadOptions = {"from": record["name"], "hub": False, "options": {}, "after_steps": 0}
    return plain | record.get("read", plain)


def loadable_name(record: DatasetRecord) -> str | None:
    """The name under which anyone with access gets a run's training rows, if there is one."""
    read = how_read(record)
    changed = any(step["name"] not in _REPEATABLE_STEPS for step in record["steps"][read["after_steps"] :])
    origin = origin_of(record)
    if origin not in ("hub", "catalogue", "demo") or changed or read["options"]:
        return None
    return None if origin == "catalogue" and record["modified_files"] else read["from"]


def _credits(record: DatasetRecord, name: str | None = None) -> Iterator[Credit]:
    """A merged part that has no citation is credited by its `name`, unless its rows name their own licences."""
    parts = [part for step in record["steps"] for part in merged_parts(step)]
    for part in parts:
        yield from _credits(part, None if origin_of(part) == "extract" else part["name"])
    if not parts:
        yield Credit(record.get("citation") or name, record.get("licence"))
    if any(step["name"] == "mined" for step in record["steps"]):
        mined = catalogue()["conala-mined"]["record"]
        yield Credit(mined.get("citation"), mined.get("licence"))


def credits_of(record: DatasetRecord) -> list[Credit]:
    """One credit for each distinct source of rows."""
    return list(dict.fromkeys(filter(any, _credits(record))))


def row_licences(data: DatasetDict) -> Counter[str]:
    """The rows of all splits by their licence column, with "" for those that name none. It is empty without one."""
    name = next((name for name in _LICENCE_COLUMNS for rows in data.values() if name in rows.column_names), None)
    found = (cell for rows in data.values() for cell in cells(rows, name)) if name else ()
    texts = (" AND ".join(map(str, cell)) if isinstance(cell, list) else str(cell or "").strip() for cell in found)
    return Counter(texts)


def shown_settings(step: Step) -> dict[str, object]:
    """A step's settings by dotted key, without those that say nothing or mislead, and with a merge's parts by name."""
    usual = flatten({"execution": Execution().model_dump(mode="json")})
    usual |= {key: [] for key, value in step["settings"].items() if value == [] and step["name"] == "verify"}
    if step["name"] == "sag" and step["settings"].get("server"):
        # A server has its own precision, and a null system prompt stands for the default one.
        usual |= {"precision": step["settings"].get("precision"), "server.system": None}
    settings = {key: value for key, value in flatten(step["settings"]).items() if usual.get(key, ...) != value}
    names = [str(part["name"]) for part in merged_parts(step)]
    return settings | ({"parts": ", ".join(names)} if names else {})
