"""Drafts from any server that has OpenAI's chat completions, such as vLLM, llama.cpp or Ollama."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlsplit

import requests
from pydantic import Field, PrivateAttr, field_validator
from urllib3 import Retry

from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import note, progress, warn
from sagkit.core.records import Json
from sagkit.core.settings import Configured
from sagkit.core.storage import read_json_lines, write_json_lines
from sagkit.core.store import cache_folder
from sagkit.data.schema.chat import unwrapped
from sagkit.generators.drafter import Output, Sampling
from sagkit.generators.prompts import Prompt

_KEYS = ("SAGKIT_API_KEY", "OPENAI_API_KEY")
_RETRIES: Json = {"total": 6, "connect": 2, "read": 2, "backoff_factor": 1, "retry_after_max": 300}
_RETRIES |= {"status_forcelist": [408, 429, *range(500, 600)], "allowed_methods": None, "raise_on_status": False}


class _Retry(Retry):
    """Once `stopped` is set, a request that is waiting to be tried again gives up."""

    stopped: Event

    def new(self, **changes: Any) -> "_Retry":
        retry = super().new(**changes)
        retry.stopped = self.stopped
        return retry

    def sleep(self, response: Any = None) -> None:
        if self.stopped.wait((response and self.get_retry_after(response)) or self.get_backoff_time()):
            raise SagkitError("Drafting was stopped.")


class Server(Configured):
    """A drafter at `url`, such as `http://localhost:8080/v1`. Without `model`, the server must list only one.

    The key is read from SAGKIT_API_KEY or OPENAI_API_KEY. `system` is a system prompt, and `timeout` is in seconds.
    """

    name = "server"

    url: str
    model: str | None = None
    system: str | None = None
    concurrency: int = Field(default=8, ge=1, le=1024)
    max_tokens: int = Field(default=1024, ge=1)
    timeout: float = Field(default=600, gt=0)
    _kept: set[Path] = PrivateAttr(default_factory=set)

    @field_validator("url")
    @classmethod
    def _is_plain(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or "@" in parts.netloc:
            raise SagkitError(f"Give the server as http://HOST:PORT/v1, and any key in the variable {_KEYS[0]}.")
        return url.rstrip("/").removesuffix("/chat/completions") + ("" if parts.path.strip("/") else "/v1")

    def _ask(self, path: str, body: Json | None, stopped: Event) -> Any:
        key = next(filter(None, (os.environ.get(name, "").strip() for name in _KEYS)), "")
        if not (key.isascii() and key.isprintable()):
            raise SagkitError(f"The key in {' or '.join(_KEYS)} has a character that no key has. Copy it again.")
        retry = _Retry(**_RETRIES)
        retry.stopped = stopped
        with requests.Session() as session:
            session.mount(self.url, requests.adapters.HTTPAdapter(max_retries=retry))
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            options: Json = {"json": body, "headers": headers, "timeout": self.timeout, "allow_redirects": False}
            try:
                reply = session.request("POST" if body else "GET", f"{self.url}/{path}", **options)
                if reply.status_code == 200:
                    return reply.json()
            except requests.RequestException as error:
                raise SagkitError(f"{self.url}/{path} gave no usable answer: {reason(error)}.") from None
        said = " ".join((reply.text.replace(key, "***") if key else reply.text).split())[:300]
        advice = f" Put its key in {_KEYS[0]}." if reply.status_code in (401, 403) else ""
        raise SagkitError(f"{self.url}/{path} answered {reply.status_code}: {said}{advice}")

    def model_name(self) -> str:
        if self.model:
            return self.model
        try:
            names = [str(model["id"]) for model in self._ask("models", None, Event())["data"]]
        except (KeyError, TypeError):
            names = []
        if len(names) != 1:
            raise SagkitError(f"{self.url} lists {len(names)} models. Name one with --model: {', '.join(names[:20])}")
        return names[0]

    def fingerprint(self) -> str:
        """Everything about the server that decides its drafts, for use in cache keys. It never holds the API key."""
        return json.dumps([self.url, self.model_name(), self.system, self.max_tokens])

    def _request(self, model: str, prompt: Prompt, sampling: Sampling) -> Json:
        turns = [("system", self.system)] * bool(self.system) + [("user", prompt.message)]
        body = {"model": model, "messages": [{"role": role, "content": text} for role, text in turns]}
        sampled = {"top_p": sampling.top_p, "seed": sampling.seed_of(prompt) % 2**31} if sampling.temperature else {}
        return body | {"max_tokens": self.max_tokens, "temperature": sampling.temperature, **sampled}

    def _fetch(self, body: Json, file: Path, stopped: Event) -> None:
        reply = self._ask("chat/completions", body, stopped)
        try:
            choice = reply["choices"][0]
            text, is_cut = "" + (choice["message"]["content"] or ""), choice.get("finish_reason") == "length"
        except (LookupError, TypeError):
            raise SagkitError(f"{self.url} did not answer as OpenAI's chat completions do.") from None
        write_json_lines(file, [{"text": text, "cut": is_cut}])

    def draft(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Output]:
        """Each answer is kept on disk as it arrives, until the `job` around this call has succeeded."""
        if not prompts:
            return []
        model = self.model_name()
        bodies = [self._request(model, prompt, sampling) for prompt in prompts]
        keys = (hashlib.sha256(json.dumps([self.url, body]).encode()).hexdigest() for body in bodies)
        files = [cache_folder() / "drafts" / f"{key}.jsonl" for key in keys]
        wanted = {file: body for file, body in zip(files, bodies, strict=True) if not file.exists()}
        if reused := len({*files} - wanted.keys() - self._kept):
            note(f"Reusing {reused:,} answer(s) of an interrupted command. To ask again, remove {files[0].parent}.")
        self._kept.update(files)
        pool, stopped = ThreadPoolExecutor(self.concurrency), Event()
        try:
            with progress("drafting", len(wanted)) as advance:
                for done in as_completed([pool.submit(self._fetch, body, at, stopped) for at, body in wanted.items()]):
                    done.result()
                    advance(1)
        except BaseException:
            note("Waiting for the requests under way. All answers so far are kept: the same command goes on from them.")
            raise
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
        return [Output(unwrapped(one["text"]), False, one["cut"]) for file in files for one in read_json_lines(file)]

    @contextmanager
    def job(self) -> Iterator[None]:
        """Forget the answers once the block succeeds, since another model may be served under this name next time."""
        yield
        while self._kept:
            self._kept.pop().unlink(missing_ok=True)

    def warn_truncated(self, outputs: Sequence[Output], what: str) -> None:
        if count := sum(output.output_cut for output in outputs):
            warn(f"{what}: the server cut off {count} of {len(outputs)}. Raise --max-tokens, or its context size.")
