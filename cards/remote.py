"""Talking to the Hub: whose token this is, what a repository holds, and trying again."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import HfApi, get_token
from huggingface_hub.errors import OfflineModeIsEnabled, RepositoryNotFoundError
from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import note
from sagkit.core.storage import MANIFEST
from sagkit.data.readers.hub_errors import causes, is_over_quota, response_of, storage_refusal

R = TypeVar("R")
_WAITS = (1, 2, 4, 8)
_LONGEST_WAIT = 330  # The Hub counts requests over five minutes.
_NEW_TOKEN = "Run `hf auth login` with a token that may write, or set HF_TOKEN, which goes before it."


def _said(error: Exception) -> str:
    """The LFS routes put their message in the reply's body, which the client adds to the end of its own."""
    lines = str(error).strip().splitlines()
    return next((line for line in lines if is_over_quota(line)), reason(error))[:300]


def _wait_after(error: Exception, usual: int, repo_id: str) -> int:
    """The seconds until another try can help. If none can, the error that says why is raised."""
    response = response_of(error)
    if response is None:
        if any(isinstance(cause, OfflineModeIsEnabled) for cause in causes(error)):
            raise SagkitError("HF_HUB_OFFLINE is set, so nothing can be pushed. Unset it, or add --dry-run.")
        names = {kind.__name__ for cause in causes(error) for kind in type(cause).__mro__}
        # In places the client reads a reply as JSON before it looks at the status, and a gateway's error is HTML.
        if not names & {"TransportError", "ConnectionError", "TimeoutError", "JSONDecodeError"}:
            raise SagkitError(f"The push to {repo_id} failed: {' '.join(str(error).split())[:500]}")
        return usual
    status, said = response.status_code, response.headers.get("X-Error-Message") or _said(error)
    if status == 401:
        raise SagkitError(f"The Hub does not accept your token. {_NEW_TOKEN}")
    # A signed address may have expired, and another try gets a new one.
    if storage_refusal(error):
        return usual
    if status == 403 and is_over_quota(said):
        raise SagkitError(f"The Hub has no room for {repo_id}: {said.rstrip('.')}. Free some storage, and push again.")
    if status == 403:
        raise SagkitError(f"Your token may not write to {repo_id} ({said}). Choose another name or token.")
    if status == 429:
        limit, asked = parse_ratelimit_headers(response.headers), response.headers.get("Retry-After", "")
        wait = max(usual, int(asked) if asked.isdecimal() else limit.reset_in_seconds if limit else 0)
        if wait > _LONGEST_WAIT:
            raise SagkitError(f"The Hub's rate limit lasts {wait // 60} more minutes. Push again then.")
        return wait
    # 412 says that another commit came between our look and ours, so we look again.
    if status < 500 and status not in (408, 412):
        raise SagkitError(f"The Hub refused the push to {repo_id}: {said}.")
    return usual


def with_retries(work: Callable[[], R], repo_id: str) -> R:
    """Do `work`, which must be safe to repeat, through rate limits, server errors and dropped connections."""
    waits = iter(_WAITS)
    while True:
        try:
            return work()
        except SagkitError:
            raise
        except Exception as error:  # The client's and its transport's errors share no base class.
            usual = next(waits, None)
            wait = _wait_after(error, usual or 0, repo_id)
            if usual is None:
                raise SagkitError(
                    storage_refusal(error)
                    or f"The Hub failed {len(_WAITS) + 1} times: {reason(error)}. Check the connection, and try later."
                ) from None
            note(f"The Hub failed ({reason(error)}). Trying again in {wait} s.")
            time.sleep(wait)


def writable_id(api: HfApi, repo_id: str) -> str:
    """`repo_id` with its owner, once the token is known to be one that may write there."""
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
        raise SagkitError(f"Your token may not write under {owner}. Use {' or '.join(f'{o}/{name}' for o in owners)}.")
    return f"{owner or account['name']}/{name}"


@dataclass(frozen=True)
class RemoteRepo:
    """A repository at one commit. `published` is what the last push stated, or None if sagkit made none."""

    commit: str | None
    private: bool
    files: list[str]
    card: str = ""
    published: dict[str, Any] | None = None


def fetch_remote(api: HfApi, repo_id: str, kind: str) -> RemoteRepo | None:
    try:
        info: Any = api.repo_info(repo_id, repo_type=kind)
    except RepositoryNotFoundError:
        return None

    def read(name: str) -> str:
        path = api.hf_hub_download(repo_id, name, repo_type=kind, revision=info.sha)
        return Path(path).read_text("utf-8-sig", "replace")

    files, published = [sibling.rfilename for sibling in info.siblings or []], None
    if manifest := min((name for name in files if name.rpartition("/")[2] == MANIFEST), key=len, default=None):
        try:
            published = dict(json.loads(read(manifest))["published"])
        except (ValueError, KeyError, TypeError):
            published = None
    return RemoteRepo(
        info.sha, info.private is not False, files, read("README.md") if "README.md" in files else "", published
    )
