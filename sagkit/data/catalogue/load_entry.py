"""Loading a catalogue benchmark, from a download or from a folder of upstream files whose checksums are verified."""

from pathlib import Path

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.plugins import load_plugin
from sagkit.core.progress import warn
from sagkit.data.catalogue.entries import Entry, catalogue, downloaded, found_file
from sagkit.data.catalogue.upstream_formats import read_benchmark
from sagkit.data.readers.download import sha256_of
from sagkit.data.schema.record import with_record


def _file_names(entry: Entry) -> list[str]:
    return [file for names in entry["splits"].values() for file in names]


def _is_modified(name: str, file: str, path: Path) -> bool:
    expected = catalogue()[name]["sha256"].get(file)
    if expected is None or (found := sha256_of(path)) == expected:
        return False
    for other, entry in catalogue().items():
        if entry["sha256"].get(file) == found:
            raise SagkitError(f"{path} belongs to {other}, not {name}. Use that name, or give --from another folder.")
    return True


def _missing(name: str, file: str, folder: Path) -> SagkitError:
    entry = catalogue()[name]
    message = f"--from {folder} has no {file}. {name} needs {', '.join(_file_names(entry))}."
    if "manual" in entry:
        message += f" {entry['manual']}."
    if entry.get("built"):
        message += f" Leave out --from to download and build them, or give a folder with clones of {entry['built']}."
    others = [other for other, other_entry in catalogue().items() if (folder / _file_names(other_entry)[0]).is_file()]
    if others:
        message += f" The folder looks like {' or '.join(others)}."
    return SagkitError(message)


def _from_folder(name: str, folder: Path) -> tuple[dict[str, list[Path]], list[str]]:
    """The files of each split, and the names of those that differ from upstream's."""
    if not folder.is_dir():
        raise SagkitError(f"--from {folder} is not a folder. Give the folder that holds {name}'s files.")
    entry = catalogue()[name]
    found = {file: path for file in _file_names(entry) if (path := found_file(name, file, folder))}
    modified = [file for file, path in found.items() if _is_modified(name, file, path)]
    paths = {}
    for split, names in entry["splits"].items():
        lacking = [file for file in names if file not in found]
        if not lacking:
            paths[split] = [found[file] for file in names]
        elif lacking != names or split not in entry["optional"]:
            raise _missing(name, lacking[0], folder)
    for split in [split for split in entry["splits"] if split not in paths]:
        warn(f"--from {folder} has no {' or '.join(entry['splits'][split])}, so {name} has no {split} split.")
    if modified:
        warn(f"Not the upstream bytes, so scores may not compare with others': {', '.join(modified)}.")
    return paths, modified


def load_entry(name: str, from_folder: Path | None) -> DatasetDict:
    """A catalogue entry, from upstream files in `from_folder` or else downloaded."""
    entry = catalogue()[name]
    modified: list[str] = []
    if entry.get("built"):
        from_folder = load_plugin("builder", name)(from_folder)
    if from_folder is None:
        advice = "put the upstream files in a folder and pass --from FOLDER"
        advice += f". To read your own folder of that name, write ./{name}" * Path(name).exists()
        paths = {split: [downloaded(name, file, advice) for file in names] for split, names in entry["splits"].items()}
    else:
        paths, modified = _from_folder(name, from_folder)
    data = read_benchmark(name, entry, paths)
    if "caution" in entry["record"]:
        warn(f"{name}: {entry['record']['caution']}")
    return with_record(data, {"name": name, **entry["record"], "modified_files": modified})
