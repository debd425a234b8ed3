"""Reading from the Hugging Face Hub: the token's owner and a repository's state, with retries and readable errors."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, TypeVar, cast

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import OfflineModeIsEnabled, RepositoryNotFoundError
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

from sagkit.core.errors import SagkitError, reason
from sagkit.core.front_matter import CARD, read_card
from sagkit.core.retries import LONGEST_WAIT, TransientError, is_transient, with_retries
from sagkit.core.storage import MANIFEST
from sagkit.data.readers.hub_errors import causes, is_over_quota, response_of, storage_refusal

T = TypeVar("T")
_RETRIES = 4
_NEW_TOKEN = "Run `hf auth login` with a token that may write, or set HF_TOKEN, which goes before it."


def _classified(error: Exception, repo_id: str) -> TransientError | SagkitError:
    """Turn an error of the Hub's client into one that is retried, or into one that tells the user what to do."""
    response, failure = response_of(error), f"The Hub failed ({reason(error)})"
    if response is None:
        if any(isinstance(cause, OfflineModeIsEnabled) for cause in causes(error)):
            return SagkitError("HF_HUB_OFFLINE is set, so nothing can be pushed. Unset it, or add --dry-run.")
        names = {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}
        # In places the client reads a reply as JSON before it looks at the status, and a gateway's error is HTML.
        if names & {"TransportError", "ConnectionError", "TimeoutError", "JSONDecodeError"}:
            return TransientError(failure)
        return SagkitError(f"The push to {repo_id} failed: {' '.join(str(error).split())[:500]}")
    # The LFS routes put their message in the reply's body, which the client appends to its own message.
    appended = next(filter(is_over_quota, str(error).strip().splitlines()), reason(error))[:300]
    status, message = response.status_code, response.headers.get("X-Error-Message") or appended
    if status == 401:
        return SagkitError(f"The Hub does not accept your token. {_NEW_TOKEN}")
    if status == 429:
        limit = parse_ratelimit_headers(response.headers)
        limited = TransientError(
            failure, response.headers.get("Retry-After") or str(limit.reset_in_seconds if limit else 0)
        )
        if limited.wait > LONGEST_WAIT:
            return SagkitError(f"The Hub's rate limit lasts {limited.wait // 60:.0f} more minutes. Push again then.")
        return limited
    # After a 412 we read the commit that came before ours. After a refusal by the storage we get a new signed address.
    if is_transient(status) or status == 412 or storage_refusal(error):
        return TransientError(failure)
    if status == 403 and is_over_quota(message):
        return SagkitError(
            f"The Hub has no room for {repo_id}: {message.rstrip('.')}. Free some storage, and push again."
        )
    if status == 403:
        return SagkitError(f"Your token may not write to {repo_id} ({message}). Choose another name or token.")
    return SagkitError(f"The Hub refused the push to {repo_id}: {message}.")


def call_hub(work: Callable[[], T], repo_id: str) -> T:
    """Call `work`, which must be safe to repeat, through rate limits, server errors and dropped connections."""

    def attempt() -> T:
        try:
            return work()
        except SagkitError:
            raise
        except Exception as error:  # The client's and its transport's errors share no base class.
            raise _classified(error, repo_id) from error

    try:
        return with_retries(attempt, _RETRIES)
    except TransientError as error:
        cause = reason(error.__cause__ or error)
        raise SagkitError(
            storage_refusal(error)
            or f"The Hub failed {_RETRIES + 1} times: {cause}. Check the connection, and try later."
        ) from None


def writable_id(api: HfApi, repo_id: str) -> str:
    """Check that the token may write to `repo_id`, and return that id with its owner."""
    if get_token() is None:
        raise SagkitError(f"There is no Hub token. {_NEW_TOKEN}")
    account = api.whoami()
    token = account.get("auth", {}).get("accessToken", {})
    # A fine-grained token lists its permissions, such as repo.write, by owner or repository.
    if token.get("role") == "read" or "write" not in json.dumps(token.get("fineGrained", "write")):
        raise SagkitError(f"Your Hub token may only read. {_NEW_TOKEN}")
    owner, _, name = repo_id.rpartition("/")
    owners = [account["name"], *(org["name"] for org in account.get("orgs", []) if org.get("roleInOrg") != "read")]
    if owner and owner.lower() not in map(str.lower, owners):
        allowed = " or ".join(f"{other}/{name}" for other in owners)
        raise SagkitError(f"Your token may not write under {owner}. Use {allowed}.")
    return f"{owner or account['name']}/{name}"


class PublishedTerms(TypedDict, total=False):
    """What a push adds to `published` in its manifests. `held` lists the restricted content of all pushes so far."""

    licence: str | None
    rights: str | None
    held: list[str]


@dataclass(frozen=True)
class RemoteRepo:
    """A repository at one commit. `published` is None if sagkit never pushed to it."""

    commit: str | None
    private: bool
    files: list[str]
    card: str
    published: PublishedTerms | None


def fetch_remote(api: HfApi, repo_id: str, kind: str) -> RemoteRepo | None:
    try:
        info: Any = api.repo_info(repo_id, repo_type=kind)
    except RepositoryNotFoundError:
        return None

    def read(name: str) -> str:
        return read_card(Path(api.hf_hub_download(repo_id, name, repo_type=kind, revision=info.sha)))

    files, published = [sibling.rfilename for sibling in info.siblings or []], None
    if manifest := min((name for name in files if name.rpartition("/")[2] == MANIFEST), key=len, default=None):
        with suppress(ValueError, KeyError, TypeError):
            published = cast(PublishedTerms, dict(json.loads(read(manifest))["published"]))
    return RemoteRepo(info.sha, info.private is not False, files, read(CARD) if CARD in files else "", published)
