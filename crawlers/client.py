"""A polite HTTP client for one site: named, slow, and stopped by any refusal."""

import ipaddress
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import NamedTuple, TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.crawlers.pages import UnknownMarkup, is_logged_out

T = TypeVar("T")

SITE = "https://atcoder.jp"
AGENT = "sagkit"
_COOKIE = "REVEL_SESSION"
_TRIES = 7
_REDIRECTS = 3
_TIMEOUT_SECONDS = 60
_LEAST_BACKOFF_SECONDS = 0.1
_MAX_WAIT_SECONDS = 3600
_MAX_PAGE_BYTES = 16 * 2**20
_KEPT = "What was fetched is kept, and the same command resumes."
_LOGIN_FORM = re.compile(r"""<input[^>]{0,300}type=["']?password""", re.IGNORECASE)
_CHALLENGE = re.compile(
    r"<title>\s*(just a moment|attention required|human verification)"
    r"|<[^<>]{0,300}(turnstile|captcha|awswaf|cf[-_]chl)",
    re.IGNORECASE,
)


class _Response(NamedTuple):
    status: int
    headers: "requests.structures.CaseInsensitiveDict[str]"
    text: str


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def checked_base(url: str) -> str:
    """`url` as a scheme and a host alone."""
    if not re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d{1,5})?/?", url.lower()):
        raise SagkitError(f"--base-url must be a scheme and a host alone, such as {SITE}.")
    return url.lower().removesuffix("/")


def login_cookie(base: str) -> str | None:
    """The user's cookie, if it may go to `base`: AtCoder itself, or a server on this machine."""
    cookie = os.environ.get(_COOKIE, "").strip().removeprefix(f"{_COOKIE}=").removesuffix(";")
    if cookie and not re.fullmatch(r"[!-:<-~]+", cookie):
        raise SagkitError(f"{_COOKIE} must be that one cookie's value, with no space, semicolon or line break.")
    if cookie and base != SITE and not is_loopback(base):
        warn(f"{_COOKIE} is for {SITE}, and is not sent to {base}.")
        return None
    return cookie or None


class Client:
    """One request at a time. Each, retries and redirects included, waits `delay` seconds after the last ended."""

    def __init__(self, base: str, delay: float) -> None:
        self.base, self.delay, self.requests = base, delay, 0
        self._cookie = login_cookie(base)
        self._session = requests.Session()
        self._session.trust_env = not is_loopback(base)
        self._session.headers["User-Agent"] = f"{AGENT}/{version('sagkit')} (research dataset builder)"
        self._ready = 0.0

    def _get(self, url: str) -> _Response:
        time.sleep(max(0.0, self._ready - time.monotonic()))
        self.requests += 1
        self._session.cookies.clear()  # The site gives visitors a cookie of the same name.
        headers = {"Cookie": f"{_COOKIE}={self._cookie}"} if self._cookie and not url.endswith("/robots.txt") else {}
        try:
            with self._session.get(
                url, headers=headers, timeout=_TIMEOUT_SECONDS, allow_redirects=False, stream=True
            ) as response:
                body = bytearray()
                for chunk in response.iter_content(2**16):
                    body += chunk
                    if len(body) > _MAX_PAGE_BYTES:
                        raise SagkitError(f"{url} is over the limit of 16 MiB for a page.")
        finally:
            self._ready = time.monotonic() + self.delay
        text = body.decode("utf-8-sig", "replace")
        # Without a stated length, only the closing tag shows that the connection did not drop.
        measured = {"content-length", "transfer-encoding"} & set(map(str.lower, response.headers))
        if response.status_code == 200 and not measured and "<html" in text and "</html>" not in text:
            raise requests.ConnectionError
        return _Response(response.status_code, response.headers, text)

    def _refusal(self, url: str, what: str) -> SagkitError:
        return SagkitError(
            f"{url} answered with {what}. sagkit does not work round a refusal: ask the site, or use --codenet. {_KEPT}"
        )

    def _login_needed(self, url: str) -> SagkitError:
        cause = f"{_COOKIE} has expired, or is a visitor's" if self._cookie else f"no {_COOKIE} was sent"
        return SagkitError(
            f"{url} needs a login, and {cause}. Log in with a browser, and set the environment variable {_COOKIE} "
            f"to the cookie of that name. {_KEPT}"
        )

    def _get_with_retries(self, url: str) -> _Response:
        for attempt in range(1, _TRIES + 1):
            wait = max(self.delay, _LEAST_BACKOFF_SECONDS) * 2**attempt
            try:
                answer = self._get(url)
            except requests.RequestException as error:
                trouble = type(error).__name__  # Its text could quote a header.
            else:
                flagged = "cf-mitigated" in answer.headers or "x-amzn-waf-action" in answer.headers
                if flagged or (answer.status not in (200, 404) and _CHALLENGE.search(answer.text)):
                    raise self._refusal(url, f"a challenge page (HTTP {answer.status})")
                if answer.status != 429 and answer.status < 500:
                    return answer
                trouble = f"HTTP {answer.status}"
                with suppress(InvalidHeader):
                    wait = max(wait, Retry().parse_retry_after(answer.headers.get("Retry-After", "0")))
            if attempt == _TRIES or wait > _MAX_WAIT_SECONDS:
                break
            note(f"{trouble} from {url}; waiting {wait:.3g} s.")
            self._ready = time.monotonic() + wait
        raise SagkitError(f"{url} gave {trouble} after {attempt} attempt(s). Try later. {_KEPT}")

    def fetch(self, path: str, parse: Callable[[str], T]) -> T | None:
        """What `parse` makes of the page at `path`, or None if there is no such page."""
        url = asked = self.base + path
        for _ in range(_REDIRECTS + 1):
            answer = self._get_with_retries(url)
            if not (300 <= answer.status < 400 and "Location" in answer.headers):
                break
            url = urljoin(url, answer.headers["Location"])
            if not url.startswith(self.base + "/"):
                raise SagkitError(f"{asked} redirects to another site, where sagkit does not follow. Check --base-url.")
            if urlsplit(url).path.rstrip("/") == "/login":
                raise self._login_needed(asked)
        if answer.status == 404:
            return None
        if answer.status != 200:
            raise self._login_needed(asked) if answer.status == 401 else self._refusal(asked, f"HTTP {answer.status}")
        try:
            return parse(answer.text)
        except UnknownMarkup as lack:
            # Only now, since a good page may hold a CAPTCHA too, in its form for submitting.
            if _LOGIN_FORM.search(answer.text) or ("/submissions?" in path and is_logged_out(answer.text)):
                raise self._login_needed(asked) from None
            if _CHALLENGE.search(answer.text):
                raise self._refusal(asked, "a challenge page") from None
            raise SagkitError(
                f"{asked} has markup that sagkit does not know: it lacks {lack}. The site may have changed; upgrade "
                f"sagkit, or use --codenet. {_KEPT}"
            ) from None
