"""A polite HTTP client for one site. It names itself, limits its rate, and stops at any refusal."""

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

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.core.retries import TransientError, with_retries
from sagkit.crawlers.parsers import UnknownMarkup, is_logged_out

T = TypeVar("T")

SITE = "https://atcoder.jp"
AGENT = "sagkit"
_COOKIE = "REVEL_SESSION"
_RETRIES = 6
_REDIRECTS = 3
_TIMEOUT_SECONDS = 60
_LEAST_BACKOFF_SECONDS = 0.1
_MAX_WAIT_SECONDS = 3600
_MAX_PAGE_BYTES = 16 * 2**20
_RESUMES = "What was fetched is kept, and the same command resumes."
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
    """Check that `url` is only a scheme and a host, and normalise it."""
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
    """It makes one request at a time. Each starts `delay` seconds or more after the last, even a retry or redirect."""

    def __init__(self, base: str, delay: float) -> None:
        self.base, self.delay, self.requests = base, delay, 0
        self._cookie = login_cookie(base)
        self._session = requests.Session()
        self._session.trust_env = not is_loopback(base)
        self._session.headers["User-Agent"] = f"{AGENT}/{version('sagkit')} (research dataset builder)"
        self._next_request_at = 0.0

    def _get(self, url: str) -> _Response:
        time.sleep(max(0.0, self._next_request_at - time.monotonic()))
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
            self._next_request_at = time.monotonic() + self.delay
        text = body.decode("utf-8-sig", "replace")
        # Without a stated length, only the closing tag shows that the connection did not drop.
        measured = {"content-length", "transfer-encoding"} & set(map(str.lower, response.headers))
        if response.status_code == 200 and not measured and "<html" in text and "</html>" not in text:
            raise requests.ConnectionError
        return _Response(response.status_code, response.headers, text)

    def _refusal(self, url: str, what: str) -> SagkitError:
        return SagkitError(
            f"{url} answered with {what}. sagkit does not work round a refusal: ask the site, or use --codenet. "
            f"{_RESUMES}"
        )

    def _login_needed(self, url: str) -> SagkitError:
        cause = f"{_COOKIE} has expired, or is a visitor's" if self._cookie else f"no {_COOKIE} was sent"
        return SagkitError(
            f"{url} needs a login, and {cause}. Log in with a browser, and set the environment variable {_COOKIE} "
            f"to the cookie of that name. {_RESUMES}"
        )

    def _attempt(self, url: str) -> _Response:
        try:
            response = self._get(url)
        except requests.RequestException as error:
            raise TransientError(f"{type(error).__name__} from {url}") from None  # Its text could quote a header.
        flagged = "cf-mitigated" in response.headers or "x-amzn-waf-action" in response.headers
        if flagged or (response.status not in (200, 404) and _CHALLENGE.search(response.text)):
            raise self._refusal(url, f"a challenge page (HTTP {response.status})")
        if response.status == 429 or response.status >= 500:
            raise TransientError(f"HTTP {response.status} from {url}", response.headers.get("Retry-After"))
        return response

    def _get_with_retries(self, url: str) -> _Response:
        wait = 2 * max(self.delay, _LEAST_BACKOFF_SECONDS)
        try:
            return with_retries(lambda: self._attempt(url), _RETRIES, first_wait=wait, longest_wait=_MAX_WAIT_SECONDS)
        except TransientError as error:
            raise SagkitError(f"{error}. Try later. {_RESUMES}") from None

    def fetch(self, path: str, parse: Callable[[str], T]) -> T | None:
        """Fetch and `parse` the page at `path`. Return None if there is no such page."""
        url = requested = self.base + path
        for _ in range(_REDIRECTS + 1):
            response = self._get_with_retries(url)
            if not (300 <= response.status < 400 and "Location" in response.headers):
                break
            url = urljoin(url, response.headers["Location"])
            if not url.startswith(self.base + "/"):
                raise SagkitError(
                    f"{requested} redirects to another site, where sagkit does not follow. Check --base-url."
                )
            if urlsplit(url).path.rstrip("/") == "/login":
                raise self._login_needed(requested)
        if response.status == 404:
            return None
        if response.status == 401:
            raise self._login_needed(requested)
        if response.status != 200:
            raise self._refusal(requested, f"HTTP {response.status}")
        try:
            return parse(response.text)
        except UnknownMarkup as missing:
            # This is checked only after parsing fails, since a good page's form may hold a CAPTCHA too.
            if _LOGIN_FORM.search(response.text) or ("/submissions?" in path and is_logged_out(response.text)):
                raise self._login_needed(requested) from None
            if _CHALLENGE.search(response.text):
                raise self._refusal(requested, "a challenge page") from None
            raise SagkitError(
                f"{requested} has markup that sagkit does not know: it lacks {missing}. The site may have changed; "
                f"upgrade sagkit, or use --codenet. {_RESUMES}"
            ) from None
