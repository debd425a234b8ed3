"""Redacting local paths and tokens before publishing, and finding rows that need a statement of rights."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import pyarrow as pa
from datasets import DatasetDict

from sagkit.cards.origins import credits_of, row_licences
from sagkit.data.schema.record import record_of
from sagkit.data.schema.rows import column
from sagkit.data.secrets import HUB_TOKEN
from sagkit.retrieval.loading import BM25
from sagkit.runs.manifest import ModelName, RunManifest

_PATH = re.compile(r"(/|~\w*[/\\]|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\)[\w.].*")
# Where transformers notes the place that a checkpoint came from.
_ORIGIN_KEY = re.compile(r"_?name_or_path|.*_file|(source|target)_spm|cache_dir")
# The folders of a path inside a message, if it is under the user's home or in Python's library. Any other path may be
# a program's own data.
_LOCAL_FOLDERS = re.compile(
    rf"(?<![\w./-])(?:{re.escape(str(Path.home()))}|(?:/[\w.+@-]+)+/lib/python3[\w.]*)/(?:[\w.+@-]+/)*(?=[\w.])"
)
_MODEL_COLUMNS = ("draft_model", "target_model")
_MESSAGE_COLUMNS = ("draft_reason", "draft_counterexample", "target_reason", "target_counterexample")
_COPYLEFT = re.compile(r"\b(?:[AL]?GPL|MPL|EPL|EUPL|CDDL)\b", re.IGNORECASE)


def _last_name(path: str) -> str:
    return PureWindowsPath(path).name  # It splits at both kinds of slash.


def redact(value: Any) -> Any:
    """Copy a JSON value, cutting each path to its last name and removing Hub tokens. Plugins may record anything."""
    if isinstance(value, Mapping):
        return {redact(key): redact(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(redact, value))
    if isinstance(value, str):
        return HUB_TOKEN.sub("[token]", _last_name(value) if _PATH.fullmatch(value) else _LOCAL_FOLDERS.sub("", value))
    return value


def redact_message(text: str | None) -> str | None:
    """Cut the paths under the home folder or Python's library, which an error may quote, to their last names."""
    return text and _LOCAL_FOLDERS.sub("", text)


def _public_drafts(drafts: list[dict[str, str | None]] | None) -> list[dict[str, str | None]] | None:
    cleaners = {"model": redact, "reason": redact_message, "counterexample": redact_message}
    return drafts and [draft | {key: clean(draft[key]) for key, clean in cleaners.items()} for draft in drafts]


def public_rows(table: pa.Table) -> pa.Table:
    """The rows with no local path in their models' names or their verdicts. If they have none, it is `table` itself."""
    cleaners: dict[str, Callable[[Any], object]] = {"judged_drafts": _public_drafts}
    cleaners |= dict.fromkeys(_MODEL_COLUMNS, redact) | dict.fromkeys(_MESSAGE_COLUMNS, redact_message)
    for number, field in enumerate(table.schema):
        if clean := cleaners.get(field.name):
            values = table[number].to_pylist()
            if (cleaned := list(map(clean, values))) != values:
                table = table.set_column(number, field, pa.array(cleaned, field.type))
    return table


def _without_origins(values: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in values.items() if not (_ORIGIN_KEY.fullmatch(key) and isinstance(value, str))}


def redact_config(path: Path) -> object:
    """Read a model's or tokenizer's config without its path keys. Other values stay: a token may look like a path."""
    return json.loads(path.read_bytes(), object_hook=_without_origins)


def public_manifest(manifest: RunManifest) -> RunManifest:
    """A copy of a run's manifest with no local path, not even in its models' names."""
    public = RunManifest.model_validate(redact(manifest.as_dict()))
    for group, setting in (("model", "name"), ("reviewer", "model"), ("retriever", "name")):
        if (name := manifest.settings.get(group, {}).get(setting)) and name != BM25:
            # A relative path looks like a Hub id, so only the run's record can vouch for one.
            base = getattr(public, f"base_{group}") or ModelName(name=_last_name(name), hub=False)
            setattr(public, f"base_{group}", base)
            public.settings[group][setting] = base.name
    return public


def _is_crawled(data: DatasetDict) -> bool:
    """Whether code here came from AtCoder's site. The rows still tell if the record was lost on the way."""
    return record_of(data).get("origin") == "atcoder" or any(
        "atcoder.jp/" in str(origin)
        for rows in data.values()
        if "source_origin" in rows.column_names
        for origin in column(rows, "source_origin")
    )


def _is_relicensed(terms: str, licence: str) -> bool:
    """Whether `licence` replaces share-alike or copyleft `terms`, which may offer a choice, as in "MIT OR GPL-2.0"."""
    choices = terms.strip("()").split(" OR ")
    names = [re.sub(r"-only$|-or-later$|\+$", "", name.lower()) for name in (licence, *choices)]
    return names[0] not in names[1:] and all("-SA-" in choice or _COPYLEFT.search(choice) for choice in choices)


def restrictions_on(data: DatasetDict, licence: str | None) -> frozenset[str]:
    """Describe what in `data` may not simply go public under `licence`. Pushed manifests store these exact words."""
    found = {"code crawled from atcoder.jp"} if _is_crawled(data) else set()
    for terms in {credit.licence or "" for credit in credits_of(record_of(data))} | set(row_licences(data)):
        if "do not republish" in terms:
            found.add("code that its source gives no leave to republish")
        elif licence and licence.lower() != terms.lower() and _is_relicensed(terms, licence):
            found.add(f"{terms} data under another licence")
    return frozenset(found)
