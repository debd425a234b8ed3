"""A dataset's card."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from sagkit.cards.markdown import is_unedited, licence_metadata, relicensed, render_card, split_card, was_generated
from sagkit.cards.options import PushOptions
from sagkit.cards.privacy import redact
from sagkit.cards.provenance import credits_of, origin_of, rebuild_commands
from sagkit.core.progress import note, warn
from sagkit.data.dataset_folder import ONE_DATASET, SEVERAL_DATASETS, card_config
from sagkit.data.schema.record import record_of
from sagkit.data.schema.rows import table_of
from sagkit.languages.table import LANGUAGES
from sagkit.models.audit import audit

_EXAMPLE_CHARACTERS = 1500
_SLOW_AUDIT_ROWS = 20_000
_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M")


def read_user_card(path: Path) -> tuple[dict[str, Any], str]:
    """The metadata and text that the user has added to a dataset folder's card."""
    card = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    if was_generated(card):
        if not is_unedited(card):
            warn(f"{path} is an edited copy of a pushed card, and is not sent. Edit it on the Hub; see --keep-card.")
        return {}, ""
    metadata, text = split_card(card, str(path))
    return redact(metadata), text.replace(ONE_DATASET, "").replace(SEVERAL_DATASETS, "").strip()


def dataset_facts(name: str, inside: str, data: DatasetDict) -> dict[str, Any]:
    """What the card says of one configuration, whose files' names start with `inside`."""
    record, first = redact(record_of(data)), table_of(next(iter(data.values())))
    if (rows := sum(map(len, data.values()))) > _SLOW_AUDIT_ROWS:
        note(f"Auditing {rows:,} rows for the card.")
    example = {side: first[side][0].as_py() for side in ("source", "target")}
    return {
        "name": name,
        "config": card_config(name, map(str, data), inside),
        "record": record,
        "origin": origin_of(record),
        "credits": credits_of(record),
        "audit": audit(data),
        "columns": {
            field.name: str(field.type).replace("element: ", "").replace("item: ", "") for field in first.schema
        },
        "example": {
            side: text if len(text) <= _EXAMPLE_CHARACTERS else f"{text[:_EXAMPLE_CHARACTERS]}\n[cut]"
            for side, text in example.items()
        },
        "rebuild": rebuild_commands(record),
    }


def dataset_card(
    parts: Sequence[Mapping[str, Any]], user_card: tuple[Mapping[str, Any], str], repo_id: str, terms: PushOptions
) -> str:
    configs = [dict(part["config"]) for part in parts]
    if len(configs) > 1:
        configs[0]["default"] = True
    records = [part["record"] for part in parts]
    licences = {credit["licence"] for part in parts for credit in part["credits"]}
    stated = terms.licence or (user_card[0].get("license") if isinstance(user_card[0].get("license"), str) else None)
    licence = stated or (licences.pop() if len(licences) == 1 else "mixed" if licences else None)
    rows = sum(sum(part["audit"]["splits"].values()) for part in parts)
    translates = records[0]["source_language"] in LANGUAGES
    values: dict[str, Any] = {
        "pretty_name": repo_id.partition("/")[2],
        "tags": ["code", "sagkit", *(["synthetic"] if records[0].get("synthetic") else [])],
        "task_categories": ["translation" if translates else "text-generation"],
        "size_categories": [_SIZES[min(max(len(str(rows)) - 3, 0), len(_SIZES) - 1)]],
        **({} if "license" in user_card[0] else licence_metadata(licence)),
    }
    metadata = relicensed(values | dict(user_card[0]), terms.licence) | {"configs": configs}
    metadata.pop("dataset_info", None)  # A schema that was true of other files would stop the load.
    arguments = ", ".join(f'"{word}"' for word in [repo_id, *([parts[0]["name"]] if len(parts) > 1 else [])])
    return render_card(
        "dataset.md.j2",
        metadata,
        repo_id=repo_id,
        parts=parts,
        licence=stated,
        rights=redact(terms.rights),
        own_text=user_card[1],
        usage=f"from datasets import load_dataset\n\ndata = load_dataset({arguments})",
    )
