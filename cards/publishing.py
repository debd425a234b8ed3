"""`sagkit push`: uploading a dataset or a run to the Hugging Face Hub, in one commit."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

from datasets import DatasetDict
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id  # type: ignore[attr-defined]

from sagkit.cards.markdown import is_unedited, relicensed
from sagkit.cards.options import PushOptions
from sagkit.cards.privacy import restrictions_on
from sagkit.cards.remote import RemoteRepo, call_hub, fetch_remote, writable_id
from sagkit.cards.upload import Files, Upload, build_upload, is_sagkit_file, repository_kind
from sagkit.core.errors import SagkitError, reason
from sagkit.core.front_matter import CARD, card_text, split_card
from sagkit.core.progress import note, warn
from sagkit.data.schema.rows import table_of
from sagkit.data.secrets import find_secrets, texts_of_rows

# Every new repository has this file, and may have a card that only names a licence.
_ATTRIBUTES = ".gitattributes"
# Metadata that describes the files, and so is renewed even in a card that is kept.
_FILE_METADATA = ("configs", "dataset_info", "size_categories", "model-index", "base_model", "datasets")


class PushResult(TypedDict):
    """What `sagkit push --json` prints. `url` and `commit` are None after a dry run."""

    repo_id: str
    kind: str
    visibility: str
    files: dict[str, int]
    card: str
    removed: list[str]
    url: str | None
    commit: str | None


def _check_name(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise SagkitError(f"{repo_id!r} is not a Hub id such as owner/name. {reason(error)}.") from None


def _has_foreign_files(remote: RemoteRepo) -> bool:
    return remote.published is None and bool(set(remote.files) - {_ATTRIBUTES, CARD})


def _is_edited(remote: RemoteRepo, repo_id: str) -> bool:
    if is_unedited(remote.card):
        return False
    metadata, text = split_card(remote.card, repo_id)
    return bool(text or set(metadata) - {"license"})


def _check_remote(remote: RemoteRepo | None, repo_id: str, options: PushOptions) -> None:
    if remote is None:
        return
    if not (remote.private or options.public):
        raise SagkitError(f"{repo_id} exists and is public. Add --public to push there, or choose another name.")
    if options.overwrite:
        return
    if _has_foreign_files(remote):
        raise SagkitError(
            f"The name {repo_id} is taken by files that sagkit did not push. Choose another, or add --overwrite to "
            "replace them all."
        )
    if _is_edited(remote, repo_id) and not options.keep_card:
        raise SagkitError(
            f"Someone has edited the card of {repo_id}. Add --keep-card to keep its text, or --overwrite to replace it."
        )


def _check_access(api: HfApi, repo_id: str, kind: str, options: PushOptions) -> str:
    """Check the token and the repository's state, and return `repo_id` with its owner."""
    full_id = call_hub(lambda: writable_id(api, repo_id), repo_id)
    _check_remote(call_hub(lambda: fetch_remote(api, full_id, kind), full_id), full_id, options)
    return full_id


def _with_kept_text(card: str, remote: RemoteRepo, repo_id: str, options: PushOptions) -> str:
    (ours, _), (theirs, text) = split_card(card, repo_id), split_card(remote.card, repo_id)
    warn(f"The edited card of {repo_id} keeps its text, so the figures in that text may be out of date.")
    if "license" in theirs:
        ours = {key: value for key, value in ours.items() if not key.startswith("license")}
    kept = {key: value for key, value in theirs.items() if key not in _FILE_METADATA}
    return card_text(relicensed(ours | kept, options.licence), text)


def _with_previous_terms(options: PushOptions, remote: RemoteRepo, repo_id: str) -> PushOptions:
    """A push that states no licence or rights keeps those that the repository has."""
    previous: Mapping[str, object] | None = remote.published
    if previous is None:
        metadata = {} if options.overwrite else split_card(remote.card, repo_id)[0]
        licence = metadata.get("license")
        previous = {"licence": metadata.get("license_name", licence) if licence == "other" else licence}
    kept = [key for key in ("licence", "rights") if not getattr(options, key) and isinstance(previous.get(key), str)]
    return options.model_copy(update={key: previous[key] for key in kept})


def _result(upload: Upload, repo_id: str, options: PushOptions, contents: Files, card: str) -> PushResult:
    sizes = {name: len(file) if isinstance(file, bytes) else file.stat().st_size for name, file in contents.items()}
    return PushResult(
        repo_id=repo_id,
        kind=upload.kind,
        visibility="public" if options.public else "private",
        files=sizes,
        card=card,
        removed=[],
        url=None,
        commit=None,
    )


def _commit(api: HfApi, upload: Upload, repo_id: str, options: PushOptions) -> PushResult:
    """Fetch the repository's state, and commit on top of it. It is idempotent, so it can be retried."""
    kind = upload.kind
    if (remote := fetch_remote(api, repo_id, kind)) is None:
        api.create_repo(repo_id, repo_type=kind, private=not options.public, exist_ok=True)
        if (remote := fetch_remote(api, repo_id, kind)) is None:
            raise SagkitError(f"The name {repo_id} is taken by a repository that you cannot see. Choose another.")
    _check_remote(remote, repo_id, options)
    held = frozenset(remote.published.get("held", ()) if remote.published else ())
    if options.public and remote.private and (hidden := held - upload.restrictions):
        raise SagkitError(
            f"Earlier commits of {repo_id} hold {' and '.join(sorted(hidden))}, and would become public too. "
            "Push to a new name."
        )
    stated = _with_previous_terms(options, remote, repo_id)
    card = upload.card(repo_id, stated)
    if options.keep_card and _is_edited(remote, repo_id):
        card = _with_kept_text(card, remote, repo_id, options)
    contents = upload.contents(card, stated, held)
    others = [name for name in remote.files if name not in (*contents, _ATTRIBUTES)]
    stale = [name for name in others if _has_foreign_files(remote) or is_sagkit_file(kind, name)]
    operations: list[CommitOperationAdd | CommitOperationDelete] = [
        *(CommitOperationAdd(name, content) for name, content in contents.items()),
        *(CommitOperationDelete(name, is_folder=False) for name in stale),
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "It seems that you are about to commit a data file")
        commit = api.create_commit(
            repo_id, operations, repo_type=kind, commit_message=f"Push the {kind}", parent_commit=remote.commit
        )
    if options.public and remote.private:
        api.update_repo_settings(repo_id, repo_type=kind, private=False)
        if remote.published is not None:
            note(f"{repo_id} was private. Its earlier commits are now public too.")
    url = f"{api.endpoint}/{'datasets/' if kind == 'dataset' else ''}{repo_id}"
    return _result(upload, repo_id, options, contents, card) | {"removed": stale, "url": url, "commit": commit.oid}


def check_push(repo_id: str, kind: str, data: DatasetDict | None = None, **options: Any) -> str:
    """Check the token, the name and the rights before long work, so that the `push` after it is not refused.

    Nothing is written. A push that would be refused raises `SagkitError`.

    Args:
        repo_id: `owner/name`, or a name under the token's account.
        kind: "model" for a run, or "dataset".
        data: The data that will be trained on or saved, to check its sources' terms and scan it for secrets.
        **options: The keywords of `push`, apart from `dry_run`.

    Returns:
        `repo_id` with its owner.
    """
    checked = PushOptions.checked(options)
    _check_name(repo_id)
    checked.check_kind(kind)
    if data is not None and (kind == "dataset" or checked.include_memory):
        checked.check_rights(restrictions_on(data, checked.licence))
        if checked.public:
            splits = [split for split in data if kind == "dataset" or split == "train"]
            texts = (text for split in splits for text in texts_of_rows(str(split), table_of(data[split])))
            checked.check_secrets(find_secrets(texts))
    return _check_access(HfApi(), repo_id, kind, checked)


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
    allow_secrets: bool = False,
) -> PushResult:
    """Publish a dataset or a run on the Hugging Face Hub, with a generated card, as `sagkit push` does.

    Args:
        folder: A dataset folder or a run folder. It is only read.
        repo_id: `owner/name`, or a name under the token's account.
        public: Make the repository public. Without it, a push to a public repository is refused.
        dry_run: Only list the files and render the card. This needs no network or token.
        licence: Your licence, such as "mit". A dataset defaults to its source's.
        rights: A statement of your right to publish. Restricted code goes public only with this and `licence`.
        include_memory: Also publish the run's training rows, which it retrieves drafts from.
        dataset: The catalogue name or Hub id from which the pushed run loads its training rows.
        keep_card: If someone has edited the repository's card, keep its text.
        overwrite: Replace an edited card, or files that sagkit did not push.
        allow_secrets: Publish rows although they hold what looks like tokens or keys.

    Returns:
        A dict of `repo_id`, `kind`, `visibility`, `files` (bytes by name), `card`, `removed`, `url` and `commit`.
    """
    given = {"public": public, "licence": licence, "rights": rights, "keep_card": keep_card, "overwrite": overwrite}
    given |= {"include_memory": include_memory, "dataset": dataset, "allow_secrets": allow_secrets}
    options = PushOptions.checked(given)
    path, api = Path(folder).expanduser(), HfApi()
    _check_name(repo_id)
    options.check_kind(kind := repository_kind(path))
    if dry_run:
        full_id, upload = repo_id if "/" in repo_id else f"YOUR-NAME/{repo_id}", build_upload(path, kind, options)
        card = upload.card(full_id, options)
        return _result(upload, full_id, options, upload.contents(card, options), card)
    full_id, upload = _check_access(api, repo_id, kind, options), build_upload(path, kind, options)
    return call_hub(lambda: _commit(api, upload, full_id, options), full_id)
