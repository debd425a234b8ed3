"""The dataset folder: `<split>.parquet` files, a card that `datasets.load_dataset` reads, and a manifest."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow.parquet as pq
from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.front_matter import CARD, Metadata, card_text
from sagkit.core.storage import MANIFEST, new_folder, read_manifest, write_manifest
from sagkit.data.readers.formats import read_parquet
from sagkit.data.schema.record import record_of, require_dataset, with_record
from sagkit.data.schema.rows import CORE_COLUMNS, SPLITS, dataset_of, table_of

# The text under a new folder's card metadata.
ONE_DATASET = f"A sagkit dataset. `{MANIFEST}` records how it was made."
SEVERAL_DATASETS = "Each folder here is a sagkit dataset."


def card_config(name: str, splits: Iterable[str], prefix: str = "") -> Metadata:
    return {
        "config_name": name,
        "data_files": [{"split": split, "path": f"{prefix}{split}.parquet"} for split in splits],
    }


def _write_card(folder: Path, configs: list[Metadata], text: str) -> None:
    # `load_dataset` keys its cache by the folder's last name and this metadata, and not by the files.
    for config in configs:
        digest = hashlib.sha256()
        for file in config["data_files"]:
            with (folder / file["path"]).open("rb") as content:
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
        for split in sizes:
            pq.write_table(table_of(data[split]), partial / f"{split}.parquet")
        _write_card(partial, [card_config("default", sizes)], ONE_DATASET)
        write_manifest(partial, "dataset", {"splits": sizes, "record": record_of(data)})


def save_several(datasets: Mapping[str, DatasetDict], folder: Path) -> None:
    """A dataset folder for each name, under a card that makes each a configuration for `load_dataset`."""
    with new_folder(folder) as partial:
        configs = []
        for name, data in datasets.items():
            save_data(data, partial / name)
            configs.append(card_config(name, [str(split) for split, rows in data.items() if len(rows)], f"{name}/"))
        configs[0]["default"] = True
        _write_card(partial, configs, SEVERAL_DATASETS)


def open_folder(folder: Path) -> DatasetDict:
    manifest = read_manifest(folder, "dataset")
    paths = {split: folder / f"{split}.parquet" for split in SPLITS if split in manifest["splits"]}
    data = DatasetDict({split: dataset_of(read_parquet(path, str(path))) for split, path in paths.items()})
    return with_record(data, manifest["record"])
