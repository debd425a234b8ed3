"""Diagnosis of `huggingface_hub` errors, which tells a blocked storage host from a full quota or a bad token."""

import re
from typing import Any
from urllib.parse import urlsplit

from huggingface_hub import constants


def causes(error: BaseException | None) -> list[BaseException]:
    return [] if error is None else [error, *causes(error.__cause__ or error.__context__)]


def response_of(error: BaseException) -> Any:
    """The HTTP response that led to `error`, or None."""
    return next((found for cause in causes(error) if (found := getattr(cause, "response", None)) is not None), None)


def _is_from_storage(response: Any) -> bool:
    """The Hub checks the token, and hands out a signed address from which large files are fetched, or to put them."""
    address, method = urlsplit(str(response.url)), response.request.method
    if address.netloc != urlsplit(constants.ENDPOINT).netloc:
        return True
    if "/api/" in address.path:
        return False
    return method == "PUT" or (method == "GET" and "X-Error-Message" not in response.headers)


def storage_refusal(error: BaseException) -> str | None:
    """What to tell the user, if `error` is a 403 from the Hub's file storage. The signed address is left out."""
    response = response_of(error)
    if getattr(response, "status_code", None) != 403 or not _is_from_storage(response):
        return None
    return (
        f"The Hub's file storage at {urlsplit(str(response.url)).hostname} refused a transfer (403) that the Hub had "
        "allowed. Check that no proxy or firewall blocks that host, and try again later."
    )


def is_over_quota(message: str) -> bool:
    """The Hub answers 403 to an account that has no room left, as it does to a token that may not write."""
    return bool(re.search(r"\s(storage|quota)[\s.,]", f" {message} ", re.IGNORECASE))
