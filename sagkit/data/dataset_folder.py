"""The dataset folder: Parquet files for each split, a card that `datasets.load_dataset` reads, and a manifest."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.front_matter import CARD, Metadata, card_text
from sagkit.core.storage import MANIFEST, new_folder, read_manifest, stamp, write_manifest
from sagkit.data.readers.formats import parquet_chunks
from sagkit.data.schema.record import record_of, require_dataset, with_record
from sagkit.data.schema.rows import CORE_COLUMNS, SPLITS, batches_of, dataset_of, table_of
from sagkit.data.schema.tables import spilled

# The text under a new folder's card metadata.
ONE_DATASET = f"A sagkit dataset. `{MANIFEST}` records how it was made."
SEVERAL_DATASETS = "Each folder here is a sagkit dataset."
BATCHES_PER_FILE = 10
# The names of each split's files.
SplitFiles = Mapping[str, Sequence[str]]


def _file_names(split: str, count: int) -> list[str]:
    return [f"{split}-{at:05d}-of-{count:05d}.parquet" for at in range(count)] if count > 1 else [f"{split}.parquet"]


def files_of(manifest: Mapping[str, Any]) -> SplitFiles:
    counts = manifest.get("files", {})
    return {split: _file_names(split, counts.get(split, 1)) for split in SPLITS if split in manifest["splits"]}


def dataset_stamp(manifest: Mapping[str, Any]) -> dict[str, str | int]:
    """A folder with one file for each split keeps format 1, which older releases read."""
    return stamp("dataset") | ({"format_version": 2} if "files" in manifest else {})


def card_config(name: str, files: SplitFiles, prefix: str = "") -> Metadata:
    def pattern(names: Sequence[str]) -> str:
        return prefix + names[0].replace("-00000-", "-*-")

    return {"config_name": name, "data_files": [{"split": split, "path": pattern(own)} for split, own in files.items()]}


def _write_split(folder: Path, split: str, rows: Dataset) -> int:
    """Return the number of files."""
    tables, written = map(table_of, batches_of(rows)), list[Path]()
    for first in tables:
        written.append(folder / str(len(written)))
        with pq.ParquetWriter(written[-1], first.schema) as writer:
            for table in chain([first], islice(tables, BATCHES_PER_FILE - 1)):
                writer.write_table(table.combine_chunks())
    for file, name in zip(written, _file_names(split, len(written)), strict=True):
        file.rename(folder / name)
    return len(written)


def _matching(folder: Path, pattern: str) -> list[Path]:
    return sorted((folder / pattern).parent.glob(Path(pattern).name))


def _write_card(folder: Path, configs: list[Metadata], text: str) -> None:
    # `load_dataset` keys its cache by the folder's last name and this metadata, and not by the files.
    for config in configs:
        digest = hashlib.sha256()
        for file in (file for split in config["data_files"] for file in _matching(folder, split["path"])):
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        config["description"] = f"sha256:{digest.hexdigest()}"
    (folder / CARD).write_text(card_text({"configs": configs}, text), encoding="utf-8")


def save_data(data: DatasetDict, folder: str | Path) -> None:
    """Write a new dataset folder, atomically. `load_data` and `datasets.load_dataset` both read it.

    Args:
        data: A dataset from `load_data` or from a transform. Empty splits are left out.
        folder: Where to write it. It must not exist yet, or be empty.
    """
    require_dataset(data)
    sizes = {str(split): len(rows) for split, rows in data.items() if len(rows)}
    if not sizes:
        raise SagkitError(f"There are no rows to save in {folder}.")
    for split in sizes:
        if split not in SPLITS or not set(CORE_COLUMNS) <= set(data[split].column_names):
            raise SagkitError(f"The split {split!r} is not in sagkit's schema. Pass the data to load_data first.")
    with new_folder(Path(folder)) as partial:
        counts = {split: _write_split(partial, split, data[split]) for split in sizes}
        manifest = {
            "splits": sizes,
            **({"files": counts} if max(counts.values()) > 1 else {}),
            "record": record_of(data),
        }
        _write_card(partial, [card_config("default", files_of(manifest))], ONE_DATASET)
        write_manifest(partial, "dataset", {**dataset_stamp(manifest), **manifest})


def save_several(datasets: Mapping[str, DatasetDict], folder: Path) -> None:
    """A dataset folder for each name, under a card that makes each a configuration for `load_dataset`."""
    with new_folder(folder) as partial:
        configs = []
        for name, data in datasets.items():
            save_data(data, partial / name)
            configs.append(card_config(name, files_of(read_manifest(partial / name, "dataset")), f"{name}/"))
        configs[0]["default"] = True
        _write_card(partial, configs, SEVERAL_DATASETS)


def open_folder(folder: Path) -> DatasetDict:
    manifest = read_manifest(folder, "dataset")
    data = DatasetDict()
    for split, names in files_of(manifest).items():
        chunks = (chunk for name in names for chunk in parquet_chunks(folder / name, str(folder / name)))
        data[split] = dataset_of(spilled(chunks))
        if names[1:] and (count := len(data[split])) != (saved := manifest["splits"][split]):
            raise SagkitError(f"{folder} has {count:,} {split} rows, and was saved with {saved:,}. Restore its files.")
    return with_record(data, manifest["record"])
