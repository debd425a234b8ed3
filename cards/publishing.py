"""Pushing a dataset or a run to the Hub, in one commit."""

import warnings
from pathlib import Path
from typing import Any

from datasets import DatasetDict
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from sagkit.cards.markdown import card_text, is_unedited, relicensed, split_card
from sagkit.cards.options import PushOptions
from sagkit.cards.privacy import restrictions_on
from sagkit.cards.remote import RemoteRepo, fetch_remote, with_retries, writable_id
from sagkit.cards.upload import CARD, Upload, build_upload, is_sagkit_file, repository_kind
from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import note, warn

# Every new repository has this file, and may have a card that only names a licence.
_ATTRIBUTES = ".gitattributes"
# Metadata that describes the files, and so is renewed even in a card that is kept.
_OF_THE_FILES = ("configs", "dataset_info", "size_categories", "model-index", "base_model", "datasets")


def _check_name(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise SagkitError(f"{repo_id!r} is not a Hub id such as owner/name. {reason(error)}.") from None


def _is_foreign(remote: RemoteRepo) -> bool:
    return remote.published is None and bool(set(remote.files) - {_ATTRIBUTES, CARD})


def _is_edited(remote: RemoteRepo, repo_id: str) -> bool:
    if is_unedited(remote.card):
        return False
    metadata, text = split_card(remote.card, repo_id)
    return bool(text or set(metadata) - {"license"})


def _check_remote(remote: RemoteRepo | None, repo_id: str, terms: PushOptions) -> None:
    if remote is None:
        return
    if not (remote.private or terms.public):
        raise SagkitError(f"{repo_id} exists and is public. Add --public to push there, or choose another name.")
    if terms.overwrite:
        return
    if _is_foreign(remote):
        raise SagkitError(
            f"The name {repo_id} is taken by files that sagkit did not push. Choose another, or add --overwrite to "
            "replace them all."
        )
    if _is_edited(remote, repo_id) and not terms.keep_card:
        raise SagkitError(
            f"Someone has edited the card of {repo_id}. Add --keep-card to keep its text, or --overwrite to replace it."
        )


def _with_kept_text(card: str, remote: RemoteRepo, repo_id: str, terms: PushOptions) -> str:
    (ours, _), (theirs, text) = split_card(card, repo_id), split_card(remote.card, repo_id)
    warn(f"The edited card of {repo_id} keeps its text, so the figures in that text may be out of date.")
    if "license" in theirs:
        ours = {key: value for key, value in ours.items() if not key.startswith("license")}
    kept = {key: value for key, value in theirs.items() if key not in _OF_THE_FILES}
    return card_text(relicensed(ours | kept, terms.licence), text)


def _with_standing_terms(terms: PushOptions, remote: RemoteRepo, repo_id: str) -> PushOptions:
    """A push that states no licence or rights leaves those that the repository has."""
    standing = remote.published
    if standing is None:
        metadata = {} if terms.overwrite else split_card(remote.card, repo_id)[0]
        licence = metadata.get("license")
        standing = {"licence": metadata.get("license_name", licence) if licence == "other" else licence}
    kept = [key for key in ("licence", "rights") if not getattr(terms, key) and isinstance(standing.get(key), str)]
    return terms.model_copy(update={key: standing[key] for key in kept})


def _summary(
    upload: Upload, repo_id: str, terms: PushOptions, contents: dict[str, Path | bytes], card: str
) -> dict[str, Any]:
    return {
        "repo_id": repo_id,
        "kind": upload.kind,
        "visibility": "public" if terms.public else "private",
        "files": {
            name: len(content) if isinstance(content, bytes) else content.stat().st_size
            for name, content in contents.items()
        },
        "card": card,
        "removed": [],
        "url": None,
        "commit": None,
    }


def _send(api: HfApi, upload: Upload, repo_id: str, terms: PushOptions) -> dict[str, Any]:
    """Fetch the repository's state, and commit on top of it. It is idempotent, so it can be retried."""
    kind = upload.kind
    if (remote := fetch_remote(api, repo_id, kind)) is None:
        api.create_repo(repo_id, repo_type=kind, private=not terms.public, exist_ok=True)
        if (remote := fetch_remote(api, repo_id, kind)) is None:
            raise SagkitError(f"The name {repo_id} is taken by a repository that you cannot see. Choose another.")
    _check_remote(remote, repo_id, terms)
    held = frozenset((remote.published or {}).get("held", ()))
    if terms.public and remote.private and (hidden := held - upload.holds):
        raise SagkitError(
            f"Earlier commits of {repo_id} hold {' and '.join(sorted(hidden))}, and would become public too. "
            "Push to a new name."
        )
    stated = _with_standing_terms(terms, remote, repo_id)
    card = upload.card(repo_id, stated)
    if terms.keep_card and _is_edited(remote, repo_id):
        card = _with_kept_text(card, remote, repo_id, terms)
    contents = upload.contents(card, stated, held)
    others = [name for name in remote.files if name not in (*contents, _ATTRIBUTES)]
    stale = [name for name in others if _is_foreign(remote) or is_sagkit_file(kind, name)]
    operations: list[CommitOperationAdd | CommitOperationDelete] = [
        *(CommitOperationAdd(name, content) for name, content in contents.items()),
        *(CommitOperationDelete(name, is_folder=False) for name in stale),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "It seems that you are about to commit a data file")
        commit = api.create_commit(
            repo_id, operations, repo_type=kind, commit_message=f"Push the {kind}", parent_commit=remote.commit
        )
    if terms.public and remote.private:
        api.update_repo_settings(repo_id, repo_type=kind, private=False)
        if remote.published is not None:
            note(f"{repo_id} was private. Its earlier commits are now public too.")
    url = f"{api.endpoint}/{'datasets/' if kind == 'dataset' else ''}{repo_id}"
    return _summary(upload, repo_id, terms, contents, card) | {"removed": stale, "url": url, "commit": commit.oid}


def check_push(repo_id: str, kind: str, data: DatasetDict | None = None, **options: Any) -> str:
    """Raise now what `push` would raise later for want of a token, a free name or rights. It writes nothing.

    `kind` is "model" or "dataset", `data` is what will be trained on or saved, and `options` are those of `push`.
    The result is `repo_id` with its owner.
    """
    terms, api = PushOptions.checked(options), HfApi()
    _check_name(repo_id)
    terms.check_kind(kind)
    if data is not None and (kind == "dataset" or terms.include_memory):
        terms.check_rights(restrictions_on(data, terms.licence))
    full = with_retries(lambda: writable_id(api, repo_id), repo_id)
    _check_remote(with_retries(lambda: fetch_remote(api, full, kind), full), full, terms)
    return full


def push(
    folder: str | Path,
    repo_id: str,
    *,
    public: bool = False,
    dry_run: bool = False,
    licence: str | None = None,
    rights: str | None = None,
    include_memory: bool = False,
    dataset: str | None = None,
    keep_card: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Publish a dataset folder or a run, and return `sagkit push --json`. The folder is only read."""
    stated = {"public": public, "licence": licence, "rights": rights, "keep_card": keep_card, "overwrite": overwrite}
    options = {**stated, "include_memory": include_memory, "dataset": dataset}
    path, terms = Path(folder).expanduser(), PushOptions.checked(options)
    _check_name(repo_id)
    terms.check_kind(kind := repository_kind(path))
    if dry_run:
        full, upload = repo_id if "/" in repo_id else f"YOUR-NAME/{repo_id}", build_upload(path, terms)
        card = upload.card(full, terms)
        return _summary(upload, full, terms, upload.contents(card, terms), card)
    full = check_push(repo_id, kind, **options)
    upload, api = build_upload(path, terms), HfApi()
    return with_retries(lambda: _send(api, upload, full, terms), full)
