"""A client that drafts through an OpenAI-compatible chat completions server, such as vLLM, llama.cpp or Ollama."""

import json
import re
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import urlsplit

from pydantic import Field, PrivateAttr, field_validator

from sagkit.core.errors import SagkitError
from sagkit.core.jobs import job
from sagkit.core.progress import note, progress, warn
from sagkit.core.settings import Configured
from sagkit.core.store import Store, cache_folder, private_file
from sagkit.generators.chat_api import KEY_VARIABLE, SAMPLING_PARAMETERS, ChatApi, RefusalError
from sagkit.generators.drafter import Output, Sampling
from sagkit.generators.prompts import Prompt
from sagkit.languages.replies import extract_code, is_prose
from sagkit.languages.table import LANGUAGES

# After this many refusals in a row, and then twice as many, a probe checks that the prompts are at fault.
_REFUSALS_BEFORE_PROBE = 8
_CUT_ENDINGS = ("length", "model_length", "max_tokens")
_FAILED_ENDINGS = {
    **dict.fromkeys(("content_filter", "safety", "recitation", "refusal"), "was filtered"),
    **dict.fromkeys(("abort", "insufficient_system_resource"), "was aborted"),
    "error": "ended in an error",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class _SavedAnswers:
    """A server's answers on disk, by request body, in a file that only this user may read.

    Each has two copies. Any command may use the shared one, and deletes it on success, since another model may be
    served under the same name next time. The other copy is this command line's own, and no other command deletes it.
    """

    def __init__(self, url: str) -> None:
        path = private_file()
        # A folder of shards has them in several files.
        self.place = path if path.parent == cache_folder() else path.parent
        self._table, self._owners = Store(path).table(Output, url), ("", repr([Path.cwd(), *sys.argv]))

    def _keys(self, bodies: Sequence[str]) -> list[tuple[str, str]]:
        return [(owner, body) for owner in self._owners for body in bodies]

    def find(self, bodies: Sequence[str]) -> dict[str, Output]:
        found = {body: output for (_, body), output in self._table.find(self._keys(bodies)).items()}
        self.put(found)
        return found

    def put(self, outputs: dict[str, Output]) -> None:
        """Save the answers among `outputs`. A request that failed is sent again next time."""
        answers = {body: output for body, output in outputs.items() if not output.failure}
        self._table.put(self._keys(list(answers)), [*answers.values()] * len(self._owners))

    def forget(self, bodies: Sequence[str]) -> None:
        self._table.forget(self._keys(bodies))


def _output(choice: Any, prompt: Prompt) -> Output:
    ending, content = str(choice.get("finish_reason")).lower(), choice["message"].get("content") or ""
    text = "".join(part.get("text", "") for part in content) if isinstance(content, list) else "" + content
    if ending in _FAILED_ENDINGS:
        return Output.failed(f"the reply {_FAILED_ENDINGS[ending]}")
    # Half of a character cannot be parsed or stored, and matters only if it is in the code.
    code, is_cut = extract_code(_SURROGATE.sub("\0", text), prompt.language, prompt.source), ending in _CUT_ENDINGS
    if "\0" in code:
        return Output.failed("the reply's code is not valid text")
    if code.strip() and not (prompt.language in LANGUAGES and is_prose(code, prompt.language)):
        return Output(code, input_cut=False, output_cut=is_cut)
    if is_cut:
        return Output.failed("the reply reached --max-tokens before any code")
    return Output.failed("the reply has no code" if text.strip() else "the reply is empty")


class Server(Configured):
    """A model behind an OpenAI-compatible server. Give it to `Sag`, `load_run` or `evaluate`.

    Any API key is read from the environment variable SAGKIT_API_KEY, or OPENAI_API_KEY for OpenAI's own host.

    Args:
        url: The API's base address, such as `http://localhost:8080/v1`.
        model: The model's name at the server. It may be left out if the server lists only one.
        system: The system prompt. The default states the task and the language, and "" sends none.
        concurrency: How many requests to have in flight at once.
        max_tokens: The most tokens that the server may generate for one answer.
        timeout: The seconds to wait for one answer.
    """

    name = "server"

    url: str
    model: str | None = None
    system: str | None = None
    concurrency: int = Field(default=8, ge=1, le=1024)
    max_tokens: int = Field(default=1024, ge=1)
    timeout: float = Field(default=600, gt=0)
    _listed_model: str | None = PrivateAttr(default=None)
    _refused: frozenset[str] = PrivateAttr(default=frozenset())
    _has_asked: bool = PrivateAttr(default=False)

    @field_validator("url")
    @classmethod
    def _base_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or "@" in parts.netloc:
            raise SagkitError(f"Give the server as http://HOST:PORT/v1, and any key in the variable {KEY_VARIABLE}.")
        return url.rstrip("/").removesuffix("/chat/completions") + ("" if parts.path.strip("/") else "/v1")

    def model_name(self) -> str:
        """The `model` setting, or else the only model that the server lists."""
        if self.model:
            return self.model
        if len(names := ChatApi(self.url, self.timeout).model_names()) != 1:
            raise SagkitError(f"{self.url} lists {len(names)} models. Name one with --model: {', '.join(names[:20])}")
        self._listed_model = names[0]
        return names[0]

    @property
    def served_model(self) -> str:
        """The name of the model that answered last."""
        return self._listed_model or self.model_name()

    @property
    def signature(self) -> str:
        """The part of a score's signature that names the model, and any sampling settings that it refused."""
        refused = ",".join(sorted(self._refused & SAMPLING_PARAMETERS))
        return f"|server:{PurePath(self.served_model).name}" + f"|refused:{refused}" * bool(refused)

    def fingerprint(self) -> str:
        """Everything about the server that decides its drafts, for use in cache keys. It never holds the API key."""
        return json.dumps([self.url, self.model_name(), self.system, self.max_tokens])

    def _body(self, model: str, prompt: Prompt, sampling: Sampling) -> str:
        body = {"model": model, "messages": prompt.chat(self.system), "max_tokens": self.max_tokens}
        sampled = {"top_p": sampling.top_p, "seed": sampling.seed_of(prompt) % 2**31} if sampling.temperature else {}
        return json.dumps({**body, "temperature": sampling.temperature, **sampled})

    def _complete(self, api: ChatApi, body: str, prompt: Prompt) -> Output:
        reply = api.complete(json.loads(body))
        try:
            return _output(reply["choices"][0], prompt)
        except (LookupError, TypeError, AttributeError):
            raise SagkitError(f"{self.url} did not answer as OpenAI's chat completions do.") from None

    def _complete_all(self, saved: _SavedAnswers, prompts: dict[str, Prompt]) -> dict[str, Output]:
        """Send the requests concurrently, and save each answer as it arrives, even after an error or Ctrl-C."""
        api, pool = ChatApi(self.url, self.timeout), ThreadPoolExecutor(self.concurrency)
        api.refused, last_refused, in_a_row, allowed = self._refused, "", 0, _REFUSALS_BEFORE_PROBE
        outputs, unsaved = dict[str, Output](), dict[Future[Output], str]()
        try:
            for body, prompt in prompts.items():
                unsaved[pool.submit(self._complete, api, body, prompt)] = body
            with progress("drafting", len(prompts)) as advance:
                for future in as_completed(list(unsaved)):
                    body = unsaved[future]
                    if isinstance(error := future.exception(), RefusalError):
                        outputs[body] = Output.failed(str(error))
                        last_refused, in_a_row = body, in_a_row + 1
                    else:
                        outputs[body] = future.result()
                        saved.put({body: outputs[body]})
                        in_a_row, allowed = 0, _REFUSALS_BEFORE_PROBE
                    del unsaved[future]
                    advance(1)
                    if in_a_row == allowed or (last_refused and not unsaved):
                        api.probe(json.loads(last_refused))
                        allowed *= 2
            self._refused = api.refused
            return outputs
        except BaseException:
            api.stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)
            note("Waiting for the requests under way. All answers so far are kept: the same command goes on from them.")
            for future in as_completed(future for future in unsaved if not future.cancelled()):
                if not future.exception():
                    saved.put({unsaved[future]: future.result()})
            raise
        finally:
            pool.shutdown(wait=False)

    def draft(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Output]:
        """Answer each prompt. The answers stay on disk until the enclosing job has succeeded."""
        if not prompts:
            return []
        model, saved = self.model_name(), _SavedAnswers(self.url)
        bodies = [self._body(model, prompt, sampling) for prompt in prompts]
        with job() as cleanups:
            cleanups += [partial(saved.forget, bodies), partial(setattr, self, "_has_asked", False)]
            outputs = saved.find(bodies)
            if not self._has_asked and (reused := len(outputs)):
                note(f"Reusing {reused:,} answer(s) of an unfinished command. To ask again, remove {saved.place}.")
            self._has_asked = True
            missing = {body: prompt for body, prompt in zip(bodies, prompts, strict=True) if body not in outputs}
            outputs |= self._complete_all(saved, missing)
        return [outputs[body] for body in bodies]

    def warn_truncated(self, outputs: Sequence[Output], what: str) -> None:
        """Warn if any of `outputs` stopped at a length limit. `what` names them in the warning."""
        if count := sum(output.output_cut for output in outputs):
            warn(f"{what}: the server cut off {count} of {len(outputs)}. Raise --max-tokens, or its context size.")
