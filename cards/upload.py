"""The files that a push uploads. It works from an allowlist, so a file that is not named here is never sent."""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain, starmap
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from safetensors import SafetensorError, safe_open

from sagkit.cards.authorship import authorship_of
from sagkit.cards.dataset_card import dataset_card, describe_configuration, read_user_card
from sagkit.cards.model_card import model_card
from sagkit.cards.options import PushOptions
from sagkit.cards.origins import loadable_name
from sagkit.cards.privacy import public_manifest, public_rows, redact, redact_config, restrictions_on
from sagkit.cards.remote import PublishedTerms
from sagkit.core.errors import SagkitError, reason
from sagkit.core.front_matter import CARD, read_card, split_card
from sagkit.core.progress import warn
from sagkit.core.records import Json
from sagkit.core.storage import MANIFEST, kind_of, read_manifest, stamp
from sagkit.data.dataset_folder import dataset_stamp, files_of, open_folder
from sagkit.data.readers.formats import read_parquet
from sagkit.data.schema.rows import CORE_COLUMNS, SPLITS, table_of
from sagkit.data.secrets import Finding, Text, describe_secrets, find_secrets, text_of_file, texts_of_rows
from sagkit.retrieval.loading import BM25
from sagkit.runs.manifest import Published
from sagkit.runs.published import CHECKPOINT_FILES, MEMORY_FILE, RUN_FILES, memory_digest
from sagkit.runs.run_folder import RunFolder

_TRAINING_ROWS = "a run's training rows"
_SECRETS = "what looks like secrets"
_DATASET_FILES = (MANIFEST, *(f"{split}{part}.parquet" for split in SPLITS for part in ("", "-?????-of-?????")))
_SAGKIT_FILES = {"model": RUN_FILES, "dataset": (*_DATASET_FILES, *(f"*/{name}" for name in _DATASET_FILES))}
_CREDIT_COLUMNS = ("source_origin", "reference_origins", "path", "line", "licence", "target_model")

# Each file's name in the repository, with its local path or its content.
Files = dict[str, Path | bytes]


def is_sagkit_file(kind: str, name: str) -> bool:
    """Whether some push of this kind could have written the file, so that a later one may remove it."""
    return any(fnmatchcase(name, pattern) for pattern in _SAGKIT_FILES[kind])


@dataclass(frozen=True)
class Upload:
    """What one push sends. `restrictions` describes any content that must not go public by accident."""

    kind: str
    files: Files
    manifests: Mapping[str, Json]
    restrictions: frozenset[str]
    card: Callable[[str, PushOptions], str]

    def contents(self, card: str, options: PushOptions, held_before: frozenset[str] = frozenset()) -> Files:
        """All files, with the card, and with the push's licence and rights in each manifest."""
        held = sorted(self.restrictions | held_before)
        terms = redact(PublishedTerms(licence=options.licence, rights=options.rights, held=held))
        manifests = {
            name: _as_json({**manifest, "published": manifest.get("published", {}) | terms})
            for name, manifest in self.manifests.items()
        }
        return dict(sorted({CARD: card.encode(), **manifests, **self.files}.items()))


def _as_json(value: object) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def _as_parquet(table: pa.Table) -> bytes:
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def _checked_secrets(texts: Iterable[Text], options: PushOptions) -> list[Finding]:
    """A private push may hold secrets. They are recorded as a restriction, so that its history never goes public."""
    options.check_secrets(findings := find_secrets(texts))
    if findings and not options.allow_secrets:
        warn(f"{describe_secrets(findings)}\nThis repository can never be pushed with --public.")
    return findings


def _dataset_upload(root: Path, options: PushOptions) -> Upload:
    folders = _dataset_folders(root) or {"default": root}
    datasets = {name: open_folder(folder) for name, folder in folders.items()}
    restrictions = frozenset[str]().union(*(restrictions_on(data, options.licence) for data in datasets.values()))
    options.check_rights(restrictions)
    prefixes = {name: "" if folder == root else f"{name}/" for name, folder in folders.items()}
    stored = {name: read_manifest(folder, "dataset") for name, folder in folders.items()}
    manifests = {prefixes[name] + MANIFEST: {**dataset_stamp(own), **redact(own)} for name, own in stored.items()}
    files: Files = {}

    def public_texts() -> Iterator[Text]:
        """Scan a file at a time, and note what is to be sent for it."""
        for name, manifest in stored.items():
            for file in (prefixes[name] + file for split in files_of(manifest).values() for file in split):
                public = public_rows(table := read_parquet(root / file, str(root / file)))
                files[file] = root / file if public is table else _as_parquet(public)
                yield from texts_of_rows(file, public)

    user_card = read_user_card(root / CARD)
    # The labels in a step's summary are the keys of numbers, which only the manifest's JSON text shows the scanner.
    described = {name: (manifest, json.dumps(manifest)) for name, manifest in manifests.items()}
    records = starmap(text_of_file, {**described, CARD: user_card}.items())
    findings = _checked_secrets(chain(records, public_texts()), options)
    configurations = [
        describe_configuration(name, prefixes[name], data, files_of(stored[name]), findings)
        for name, data in datasets.items()
    ]
    restrictions |= {_SECRETS for _ in findings}
    return Upload("dataset", files, manifests, restrictions, partial(dataset_card, configurations, user_card))


def _check_intact(path: Path) -> None:
    """A file that was cut short would be published, and fail for everyone."""
    try:
        if path.suffix == ".safetensors":
            safe_open(path, "numpy")
        elif path.suffix == ".json":
            content = json.loads(path.read_bytes())
            for name in set(content["weight_map"].values()) if path.name.endswith("index.json") else ():
                safe_open(path.with_name(name), "numpy")
    except (SafetensorError, OSError, ValueError, RecursionError) as error:
        raise SagkitError(f"{path} is cut short or damaged: {reason(error)}. Restore it from a copy.") from None


def _checkpoint_files(folder: Path, prefix: str) -> Files:
    def require(pattern: str) -> None:
        if not any(folder.glob(pattern)):
            raise SagkitError(f"{folder} has no {pattern}. The run is damaged; restore it from a copy.")

    require("config.json")
    require("model*.safetensors")
    files: Files = {}
    for path in (path for pattern in CHECKPOINT_FILES for path in folder.glob(pattern)):
        _check_intact(path)
        files[prefix + path.name] = _as_json(redact_config(path)) if path.name.endswith("config.json") else path
    # Only a transformers checkpoint has a tokenizer. A reviewer that reads the generator's hidden states has none.
    if "model_type" in json.loads((folder / "config.json").read_bytes()):
        require("tokenizer_config.json")
    return files


def _run_upload(folder: RunFolder, options: PushOptions) -> Upload:
    manifest = public_manifest(folder.finished_manifest())
    if manifest.published:
        raise SagkitError(f"{folder.path} is a copy of a pushed run. Push the folder that `sagkit train` wrote.")
    if manifest.method == "retriever":
        raise SagkitError(f"{folder.path} is a retriever, which is pushed inside a run that uses it. Push such a run.")
    data, record, history = open_folder(folder.data), redact(folder.data_record()), folder.history()
    restrictions = restrictions_on(data, options.licence) | {_TRAINING_ROWS} if options.include_memory else frozenset()
    options.check_rights(restrictions - {_TRAINING_ROWS})
    train = data["train"]
    dataset = options.dataset or loadable_name(record)
    manifest.published = Published(memory=options.include_memory, dataset=dataset, memory_digest=memory_digest(train))
    files = _checkpoint_files(folder.generator, "")
    if manifest.inference.threshold is not None:
        files |= _checkpoint_files(folder.reviewer, "reviewer/")
    if manifest.inference.retriever not in (None, BM25):
        files |= _checkpoint_files(folder.retriever, "retriever/")
    files["history.jsonl"] = "".join(json.dumps(redact(line.as_dict())) + "\n" for line in history).encode()
    splits = {"train": len(train)} if options.include_memory else {}
    files[f"data/{MANIFEST}"] = _as_json({**stamp("dataset"), "splits": splits, "record": record})
    if options.include_memory:
        kept = [name for name in (*CORE_COLUMNS, *_CREDIT_COLUMNS) if name in train.column_names]
        table = public_rows(table_of(train).select(kept))
        restrictions |= {_SECRETS for _ in _checked_secrets(texts_of_rows(MEMORY_FILE, table), options)}
        files[MEMORY_FILE] = _as_parquet(table)
    limits = json.loads((folder.generator / "config.json").read_bytes())["sagkit"]
    card = partial(model_card, manifest, record, history, limits, authorship_of([train], record))
    return Upload("model", files, {MANIFEST: {**stamp("run"), **manifest.as_dict()}}, restrictions, card)


def _dataset_folders(folder: Path) -> dict[str, Path]:
    """The datasets inside a folder of several. Only those that its card lists count, in that order."""
    if (folder / MANIFEST).is_file() or not (folder / CARD).is_file():
        return {}
    listed = split_card(read_card(folder / CARD), str(folder / CARD))[0].get("configs")
    inner = {path.name: path for path in folder.iterdir() if path.is_dir()}
    configs = listed if isinstance(listed, list) else []
    names = [str(config.get("config_name")) for config in configs if isinstance(config, dict)]
    return {name: inner[name] for name in names if name in inner and kind_of(inner[name]) == "dataset"}


def repository_kind(folder: Path) -> str:
    """Whether `folder` goes to a dataset repository or a model repository."""
    if _dataset_folders(folder):
        return "dataset"
    if (kind := kind_of(folder)) not in ("dataset", "run"):
        cause = f"it holds a {kind}" if kind else f"it has no {MANIFEST}" if folder.is_dir() else "it is no folder"
        raise SagkitError(
            f"{folder} is not a dataset folder or a run: {cause}. Save data as one with `sagkit data get DATA -o DIR`."
        )
    return "model" if kind == "run" else "dataset"


def build_upload(folder: Path, kind: str, options: PushOptions) -> Upload:
    return _run_upload(RunFolder(folder), options) if kind == "model" else _dataset_upload(folder, options)
