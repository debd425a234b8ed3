"""The dataset card (README.md) of a pushed dataset."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from datasets import Dataset, DatasetDict

from sagkit.cards.markdown import is_unedited, licence_metadata, relicensed, render_card, was_generated
from sagkit.cards.options import PushOptions
from sagkit.cards.origins import Credit, credits_of, origin_of, row_licences, task_of
from sagkit.cards.privacy import redact
from sagkit.cards.provenance import rebuild_commands
from sagkit.cards.quality import Quality, quality_of
from sagkit.core.front_matter import Metadata, read_card, split_card
from sagkit.core.progress import note, truncated, warn
from sagkit.data.dataset_folder import ONE_DATASET, SEVERAL_DATASETS, SplitFiles, card_config
from sagkit.data.overlap.draft_leaks import oracle_caution
from sagkit.data.schema.record import DatasetRecord, record_of
from sagkit.data.schema.rows import batches_of, column, table_of
from sagkit.data.secrets import Finding
from sagkit.models.audit import Audit, audit

_EXAMPLE_CHARACTERS = 1500
_SLOW_AUDIT_ROWS = 20_000
_SIZES = ("n<1K", "1K<n<10K", "10K<n<100K", "100K<n<1M", "1M<n<10M", "10M<n<100M")


class Configuration(NamedTuple):
    """What the card says about one `datasets` configuration. `config` is its entry in the front matter."""

    name: str
    config: Metadata
    record: DatasetRecord
    origin: str
    credits: list[Credit]
    licences: set[str | None]
    quality: Quality
    audit: Audit
    columns: dict[str, str]
    example: dict[str, str]
    rebuild: str | None


def read_user_card(path: Path) -> tuple[Metadata, str]:
    """The metadata and text that the user has added to a dataset folder's card."""
    card = read_card(path)
    if was_generated(card):
        if not is_unedited(card):
            warn(f"{path} is an edited copy of a pushed card, and is not sent. Edit it on the Hub; see --keep-card.")
        return {}, ""
    metadata, text = split_card(card, str(path))
    return redact(metadata), text.replace(ONE_DATASET, "").replace(SEVERAL_DATASETS, "").strip()


def _example(file: str, rows: Dataset, secrets: Sequence[Finding]) -> dict[str, str]:
    """The first row that has an answer, or else the first source. A row that holds a secret is never shown."""
    number = next((number for number, target in enumerate(column(rows, "target")) if target.strip()), 0)
    if (file, number + 1) in {(name, row) for name, row, _ in secrets}:
        return {}
    return {side: truncated(rows[number][side], _EXAMPLE_CHARACTERS) for side in ("source", "target")}


def _licences(data: DatasetDict, credits: Sequence[Credit]) -> set[str | None]:
    """Every licence that some row is under, with None if there are rows whose licence is not known."""
    of_rows, credited = {redact(name) or None for name in row_licences(data)}, {credit.licence for credit in credits}
    return of_rows | (credited - {None}) if of_rows else credited


def describe_configuration(
    name: str, prefix: str, data: DatasetDict, files: SplitFiles, secrets: Sequence[Finding]
) -> Configuration:
    """Audit and describe `data`, whose files' names in the repository start with `prefix`."""
    record, (split, first) = redact(record_of(data)), next(iter(data.items()))
    schema, credits = table_of(first).schema, credits_of(record)
    if (rows := sum(map(len, data.values()))) > _SLOW_AUDIT_ROWS:
        note(f"Auditing {rows:,} rows for the card.")
    return Configuration(
        name=name,
        config=card_config(name, files, prefix),
        record=record,
        origin=origin_of(record),
        credits=credits,
        licences=_licences(data, credits),
        quality=quality_of(data),
        audit=audit.typed(data),
        columns={field.name: str(field.type).replace("element: ", "").replace("item: ", "") for field in schema},
        example=_example(prefix + files[split][0], next(batches_of(first)), secrets),
        rebuild=rebuild_commands(record),
    )


def dataset_card(
    parts: Sequence[Configuration], user_card: tuple[Metadata, str], repo_id: str, options: PushOptions
) -> str:
    user_metadata, user_text = user_card
    configs = [dict(part.config) for part in parts]
    if len(configs) > 1:
        configs[0]["default"] = True
    licences = {licence for part in parts for licence in part.licences}
    user_licence = user_metadata.get("license")
    stated = options.licence or (user_licence if isinstance(user_licence, str) else None)
    licence = stated or (licences.pop() if len(licences) == 1 else "mixed" if licences else None)
    rows = sum(sum(part.audit.splits.values()) for part in parts)
    is_synthetic = any(part.record.get("synthetic") or part.quality.authorship.statement for part in parts)
    generated: Metadata = {
        "pretty_name": repo_id.partition("/")[2],
        "tags": ["code", "sagkit", *(["synthetic"] if is_synthetic else [])],
        "task_categories": [task_of(parts[0].record)],
        "size_categories": [_SIZES[min(max(len(str(rows)) - 3, 0), len(_SIZES) - 1)]],
        **({} if user_licence else licence_metadata(licence)),
    }
    metadata = relicensed(generated | user_metadata, options.licence) | {"configs": configs}
    metadata.pop("dataset_info", None)  # A schema that was true of other files would stop the load.
    arguments = f'"{repo_id}", "{parts[0].name}"' if len(parts) > 1 else f'"{repo_id}"'
    return render_card(
        "dataset.md.j2",
        metadata,
        repo_id=repo_id,
        parts=parts,
        oracle_caution=oracle_caution,
        licence=stated or user_licence,
        inherited=licence,
        rights=redact(options.rights),
        own_text=user_text,
        usage=f"from datasets import load_dataset\n\ndata = load_dataset({arguments})",
    )
