"""Downloading the files of a Hugging Face Hub dataset.

They go through sagkit's own readers, because `datasets.load_dataset` would retype code such as `None` and
`007` in a CSV file.
"""

import re
from pathlib import Path, PurePosixPath

from huggingface_hub import HfApi

from sagkit.core.errors import SagkitError, reason
from sagkit.core.front_matter import CARD, read_card
from sagkit.core.storage import MANIFEST
from sagkit.data.readers.hub_errors import storage_refusal
from sagkit.data.readers.split_files import split_files

HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(:(?P<config>[^@]+))?(@(?P<revision>.+))?")


def fetch_hub_dataset(match: re.Match[str]) -> tuple[dict[str, dict[str, Path]], Path | None, str | None]:
    """Each split's files by their names in the repository, sagkit's manifest if any, and the commit."""
    api, repo = HfApi(), match["repo"]
    try:
        info = api.dataset_info(repo, revision=match["revision"])

        def fetch(name: str) -> Path:
            return Path(api.hf_hub_download(repo, name, repo_type="dataset", revision=info.sha))

        names = [sibling.rfilename for sibling in info.siblings or []]
        card = read_card(fetch(CARD)) if CARD in names else ""
        splits = split_files(names, card, match["config"], repo)
        paths = {split: {name: fetch(name) for name in files} for split, files in splits.items()}
        # Where a repository holds several datasets, each has its manifest in its own folder.
        manifest = PurePosixPath(next(iter(splits.values()), ["."])[0]).parent.joinpath(MANIFEST).as_posix()
        return paths, fetch(manifest) if manifest in names else None, info.sha
    except SagkitError:
        raise
    except Exception as error:  # The client's and its transport's errors share no base class.
        raise SagkitError(
            storage_refusal(error)
            or f"{match[0]} is not a file or folder here, and the Hub did not give it: {reason(error)}. "
            "Check the name and the connection; for a private dataset, run `hf auth login`."
        ) from None
