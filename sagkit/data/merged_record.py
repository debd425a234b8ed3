"""The record of a merged dataset, which keeps the languages, terms and history of each of its parts."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict, cast

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.data.catalogue.entries import catalogue
from sagkit.data.schema.record import DatasetRecord, Step, record_of
from sagkit.languages.table import checked_languages

# A record's keys that say where its rows came from. None of them holds a local path.
_PROVENANCE = (
    *("source_language", "target_language", "citation", "caution", "synthetic", "origin", "permission"),
    *("read", "revision", "first_name", "modified_files", "modified_programs"),
)
_SYNTHETIC = "Its rows are synthetic, and scores on them say nothing about real code."
# Rows from AtCoder's own site need a statement of rights to go public, however few they are.
_RESTRICTED_ORIGIN = "atcoder"


class PartSummary(TypedDict):
    """One of the `parts` of a `merge` step. It also has those keys of the input's record that give its provenance."""

    name: str
    rows: dict[str, int]
    licence: str | None
    steps: list[Step]
    citation: NotRequired[str]
    caution: NotRequired[str]
    synthetic: NotRequired[bool]
    origin: NotRequired[str]
    permission: NotRequired[str]


def part_summary(data: DatasetDict, number: int) -> PartSummary:
    record: Mapping[str, Any] = record_of(data)
    summary = {
        "name": record["name"] or f"dataset {number}",
        "rows": {str(split): len(rows) for split, rows in data.items()},
        "licence": record.get("licence"),
        "steps": record["steps"],
    }
    return cast(PartSummary, summary | {key: record[key] for key in _PROVENANCE if record.get(key) is not None})


def _language(side: str, named: Sequence[tuple[str, str | None]]) -> str | None:
    known = {language: label for label, language in reversed(named) if language}
    if len(known) > 1:
        stated = ", and ".join(f"{language} in {label}" for language, label in reversed(known.items()))
        raise SagkitError(f"The {side}s' language is {stated}. A dataset has only one, so keep these apart.")
    language = next(iter(known), None)
    if language and (unknown := [label for label, own in named if not own]):
        note(f"The {side}s of {', '.join(unknown)} have no recorded language, and are taken to be {language}.")
    return language


def _attributed(texts: Sequence[tuple[str, str | None]], lacking: str = "") -> str | None:
    """The one text that all parts have, or else each text with the names of its parts."""
    names: dict[str, dict[str, None]] = {}
    for name, text in texts:
        names.setdefault(text or lacking, {})[name] = None
    if not any(text for _, text in texts):
        return None
    if len(names) == 1:
        return next(iter(names))
    return "; ".join(f"{text} ({', '.join(own)})" for text, own in names.items() if text)


def _terms(parts: Sequence[PartSummary]) -> dict[str, Any]:
    """The keys that cards and `push` read. A term of any part holds for the whole, and no licence spreads to others."""
    credited: list[Mapping[str, Any]] = list(parts)
    if any(step["name"] == "mined" for part in parts for step in part["steps"]):
        credited.append(catalogue()["conala-mined"]["record"] | {"name": "conala-mined"})
    is_synthetic = all(part.get("synthetic") for part in parts)
    cautions = [(part["name"], part.get("caution")) for part in parts]
    cautions += [(part["name"], _SYNTHETIC) for part in parts if part.get("synthetic") and not is_synthetic]
    origins = {part.get("origin") for part in parts}
    terms = {
        "licence": _attributed([(part["name"], part.get("licence")) for part in credited], "not recorded"),
        "citation": "; ".join(dict.fromkeys(filter(None, (part.get("citation") for part in credited)))),
        "caution": _attributed(cautions),
        "permission": _attributed([(part["name"], part.get("permission")) for part in parts]),
        "synthetic": is_synthetic,
        "origin": _RESTRICTED_ORIGIN if _RESTRICTED_ORIGIN in origins else len(origins) == 1 and origins.pop(),
    }
    return {key: value for key, value in terms.items() if value}


def merged_record(
    records: Sequence[DatasetRecord], parts: Sequence[PartSummary], labels: Sequence[str], language: str | None
) -> dict[str, Any]:
    """The record before its `merge` step. It is no benchmark's. `labels` name the parts in messages."""
    given = checked_languages(language) if language else {}
    languages = {}
    for side in ("source", "target"):
        key = f"{side}_language"
        own = (cast(Mapping[str, Any], record)[key] or given.get(key) for record in records)
        stated = [("--language", given[key])] if key in given else []
        languages[key] = _language(side, [*zip(labels, own, strict=True), *stated])
    return {
        "name": " + ".join(dict.fromkeys(part["name"] for part in parts)),
        **languages,
        "read": {"from": None, "hub": False, "options": {}, "after_steps": 0},
        **_terms(parts),
    }
