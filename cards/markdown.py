"""Rendering Markdown cards: escaping, licence metadata, and the checksum that shows whether a card was edited."""

import hashlib
import re

from jinja2 import Environment, PackageLoader, StrictUndefined

from sagkit.cards.bars import listed
from sagkit.cards.origins import shown_settings
from sagkit.core.front_matter import Metadata, card_text
from sagkit.core.progress import printable
from sagkit.pages.rendering import FILTERS

_CHECKSUM_LINE = re.compile(r"<!-- sagkit wrote this card\. Its checksum is ([0-9a-f]{16})\. -->")
_SPECIAL = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# The Hub refuses a `license` that it does not list, so any but these common ones goes up as `other`.
_LICENCES = re.compile(
    r"mit|apache-2\.0|bsd(-[23]-clause)?|c-uda|cdla-(permissive-[12]|sharing-1)\.0|cc0-1\.0|cc-by(-nc)?(-sa|-nd)?-4\.0"
    r"|cc-by(-sa)?-3\.0|[al]?gpl-3\.0|gpl-2\.0|mpl-2\.0|isc|unlicense|odbl|odc-by|openrail|bigcode-openrail-m"
)
_LONGEST_NAME = 60


class _Markdown(str):
    """Text that is already Markdown, and must not be escaped again."""


def _as_text(value: object) -> str:
    """Escape a value that a template shows. This is only safe inside a line, so no template starts a line with one."""
    if isinstance(value, _Markdown):
        return value
    text = _SPECIAL.sub(r"\\\g<0>", printable(re.sub(r"\s+", " ", str(value))))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _fence(text: str, min_length: int) -> str:
    return "`" * max([min_length, *(len(backticks) + 1 for backticks in re.findall("`+", text))])


def _block(code: str, language: str = "") -> _Markdown:
    fence = _fence(code, 3)
    return _Markdown(f"{fence}{language}\n{printable(code)}\n{fence}")


def _code(value: object) -> _Markdown:
    """A code span, for outside tables: inside one, a `|` would end the cell."""
    text = printable(" ".join(str(value).split()))
    ticks, space = _fence(text, 1), " " if "`" in text else ""
    return _Markdown(f"{ticks}{space}{text}{space}{ticks}")


_TEMPLATES = Environment(
    loader=PackageLoader("sagkit.cards"),
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= FILTERS | {
    "block": _block,
    "code": _code,
    "listed": listed,
    "markdown": _Markdown,
    "shown_settings": shown_settings,
}


def licence_metadata(licence: str | None) -> dict[str, str]:
    """The front matter for a licence. The Hub allows only small letters, digits, dots and hyphens in `license_name`."""
    if licence is None:
        return {}
    if _LICENCES.fullmatch(licence.lower()):
        return {"license": licence.lower()}
    name = "-".join(re.findall(r"[a-z0-9]+(?:\.[a-z0-9]+)*", licence.lower()))[:_LONGEST_NAME].rstrip("-.")
    return {"license": "other", "license_name": "custom" if name in ("", "other") else name}


def relicensed(metadata: Metadata, licence: str | None) -> Metadata:
    """Replace the metadata's licence keys if `licence` is a different one, and give an unnamed `other` a name."""
    stated = licence_metadata(licence)
    # `other` alone says nothing against a name that the card already has.
    is_same = licence in (None, "other") and metadata.get("license") == "other"
    if is_same or all(metadata.get(key) == value for key, value in stated.items()):
        unnamed = metadata.get("license") == "other" and not metadata.get("license_name")
        return {**metadata, **(licence_metadata("other") if unnamed else {})}
    return {key: value for key, value in metadata.items() if not key.startswith("license_")} | stated


def _checksum(card: str) -> str:
    return hashlib.sha256(_CHECKSUM_LINE.sub("", card.replace("\r\n", "\n")).strip().encode()).hexdigest()[:16]


def render_card(template: str, metadata: Metadata, **values: object) -> str:
    card = card_text(metadata, _TEMPLATES.get_template(template).render(**values))
    return f"{card}\n<!-- sagkit wrote this card. Its checksum is {_checksum(card)}. -->\n"


def was_generated(card: str) -> bool:
    return _CHECKSUM_LINE.search(card) is not None


def is_unedited(card: str) -> bool:
    return _CHECKSUM_LINE.findall(card)[-1:] == [_checksum(card)]
