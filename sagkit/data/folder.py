"""The dataset folder: `<split>.parquet` files, a card that `datasets.load_dataset` reads, and a manifest."""

from pathlib import Path

import pyarrow.parquet as pq
import yaml
from datasets import DatasetDict

from sagkit.data.files import read_parquet
from sagkit.data.record import record_of, with_record
from sagkit.data.rows import CORE_COLUMNS, SPLITS, dataset_of, table_of
from sagkit.errors import SagkitError
from sagkit.storage import MANIFEST, new_folder, read_manifest, write_manifest


def save_data(data: DatasetDict, folder: str | Path) -> None:
    """Write `data` as a new dataset folder, whole or not at all. Empty splits are left out."""
    sizes = {str(split): len(rows) for split, rows in data.items() if len(rows)}
    if not sizes:
        raise SagkitError(f"There are no rows to save in {folder}.")
    for split in sizes:
        if split not in SPLITS or not set(CORE_COLUMNS) <= set(data[split].column_names):
            raise SagkitError(f"The split {split!r} is not in sagkit's schema. Pass the data to load_data first.")
    files = [{"split": split, "path": f"{split}.parquet"} for split in sizes]
    metadata = yaml.safe_dump({"configs": [{"config_name": "default", "data_files": files}]}, sort_keys=False)
    with new_folder(Path(folder)) as partial:
        for split in sizes:
            pq.write_table(table_of(data[split]), partial / f"{split}.parquet")
        card = f"---\n{metadata}---\n\nA sagkit dataset. `{MANIFEST}` records how it was made.\n"
        (partial / "README.md").write_text(card, encoding="utf-8")
        write_manifest(partial, "dataset", {"splits": sizes, "record": record_of(data)})


def open_folder(folder: Path) -> DatasetDict:
    manifest = read_manifest(folder, "dataset")
    paths = {split: folder / f"{split}.parquet" for split in SPLITS if split in manifest["splits"]}
    data = DatasetDict({split: dataset_of(read_parquet(path, str(path))) for split, path in paths.items()})
    return with_record(data, manifest["record"])
