"""Cards as text: their templates, their metadata, and the checksum that shows whether someone has edited one."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from sagkit.core.errors import SagkitError, reason
from sagkit.core.progress import printable
from sagkit.pages.rendering import FILTERS

_HEADER = re.compile(r"\s*---\n(.*?\n)??---[ \t]*(\n|\Z)", re.DOTALL)
_CHECKSUM_LINE = re.compile(r"<!-- sagkit wrote this card\. Its checksum is ([0-9a-f]{16})\. -->")
_SPECIAL = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# The Hub refuses a `license` that it does not list, so any but these common ones goes up as `other`.
_LICENCES = re.compile(
    r"mit|apache-2\.0|bsd(-[23]-clause)?|c-uda|cdla-(permissive-[12]|sharing-1)\.0|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0"
    r"|cc-by(-sa)?-3\.0|[al]?gpl-3\.0|gpl-2\.0|mpl-2\.0|isc|unlicense|odbl|odc-by|openrail|bigcode-openrail-m"
)
_LONGEST_NAME = 60


class _Markdown(str):
    """Markdown, which must not be escaped again."""


def _as_text(value: Any) -> str:
    """Every value that a template shows goes through here, so that it stays text. None may start a line."""
    if isinstance(value, _Markdown):
        return value
    text = _SPECIAL.sub(r"\\\g<0>", printable(re.sub(r"\s+", " ", str(value))))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _block(code: str, language: str = "") -> _Markdown:
    fence = _backticks(code, 3)
    return _Markdown(f"{fence}{language}\n{printable(code)}\n{fence}")


def _code(value: Any) -> _Markdown:
    """A code span, for outside tables: inside one, a `|` would end the cell."""
    text = printable(" ".join(str(value).split()))
    ticks, space = _backticks(text, 1), " " if "`" in text else ""
    return _Markdown(f"{ticks}{space}{text}{space}{ticks}")


_TEMPLATES = Environment(
    loader=PackageLoader("sagkit.cards"),
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= FILTERS | {"block": _block, "code": _code, "markdown": _Markdown}


def licence_metadata(licence: str | None) -> dict[str, str]:
    """`other` comes with a `license_name`, in which the Hub allows only small letters, digits, dots and hyphens."""
    if licence is None:
        return {}
    if _LICENCES.fullmatch(licence.lower()):
        return {"license": licence.lower()}
    name = "-".join(re.findall(r"[a-z0-9]+(?:\.[a-z0-9]+)*", licence.lower()))[:_LONGEST_NAME].rstrip("-.")
    return {"license": "other", "license_name": "custom" if name in ("", "other") else name}


def relicensed(metadata: Mapping[str, Any], licence: str | None) -> dict[str, Any]:
    """A card's metadata with any `licence` in place of all that it says of another. A bare `other` gets a name."""
    stated = licence_metadata(licence)
    # `other` alone says nothing against a name that the card already has.
    is_same = licence in (None, "other") and metadata.get("license") == "other"
    if is_same or all(metadata.get(key) == value for key, value in stated.items()):
        unnamed = metadata.get("license") == "other" and not metadata.get("license_name")
        return {**metadata, **(licence_metadata("other") if unnamed else {})}
    return {key: value for key, value in metadata.items() if not key.startswith("license_")} | stated


def card_text(metadata: Mapping[str, Any], body: str) -> str:
    # The safe dumper indents or quotes a value's own `---`, so that none can end the header.
    return f"---\n{yaml.safe_dump(dict(metadata), sort_keys=False, width=2**16)}---\n\n{body.strip()}\n"


def split_card(card: str, where: str) -> tuple[dict[str, Any], str]:
    """A card's metadata and its text."""
    card = card.replace("\r\n", "\n")
    header = _HEADER.match(card)
    try:
        metadata = dict(yaml.safe_load(header[1] or "") or {}) if header else {}
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise SagkitError(f"{where}: cannot read the card's metadata ({reason(error)}). Mend it.") from None
    return metadata, card[header.end() if header else 0 :].strip()


def _checksum(card: str) -> str:
    return hashlib.sha256(_CHECKSUM_LINE.sub("", card.replace("\r\n", "\n")).strip().encode()).hexdigest()[:16]


def render_card(template: str, metadata: Mapping[str, Any], **values: Any) -> str:
    card = card_text(metadata, _TEMPLATES.get_template(template).render(**values))
    return f"{card}\n<!-- sagkit wrote this card. Its checksum is {_checksum(card)}. -->\n"


def was_generated(card: str) -> bool:
    return _CHECKSUM_LINE.search(card) is not None


def is_unedited(card: str) -> bool:
    return _CHECKSUM_LINE.findall(card)[-1:] == [_checksum(card)]
