"""The literals in a function's code. Inputs at and beside them reach the branches that random ones miss."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from sagkit.languages.outline import DECLARATION, Part, callees
from sagkit.languages.tokens import token_texts

_MAX_EACH, _MAX_TEXT, _MAX_HELPERS = 40, 40, 40
_LIMITS = {
    **dict.fromkeys(("INT_MAX", "MAX_VALUE", "MaxValue"), 2**31 - 1),
    **dict.fromkeys(("INT_MIN", "MIN_VALUE", "MinValue"), -(2**31)),
}
# A translation may spell out only the commonest of the characters that these functions take for spaces.
_KNOW_SPACES = {"isspace", "isWhitespace", "IsWhiteSpace", "strip", "trim", "Trim"}
_QUOTED = re.compile(r"""[\w@$]{0,3}(["'])(.*)\1\w*""", re.DOTALL)


class Constants(NamedTuple):
    numbers: tuple[float, ...] = ()
    texts: tuple[str, ...] = ()
    has_null: bool = False

    def without(self, others: "Constants") -> "Constants":
        numbers = tuple(number for number in self.numbers if number not in others.numbers)
        return self._replace(numbers=numbers, texts=tuple(text for text in self.texts if text not in others.texts))

    def joined(self, others: "Constants") -> "Constants":
        new = others.without(self)
        return Constants(self.numbers + new.numbers, self.texts + new.texts, self.has_null or others.has_null)


def _number(token: str) -> float | None:
    digits = re.sub(r"['_]|[uUlL]+$", "", token)
    with suppress(ValueError):
        return int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
    with suppress(ValueError, OverflowError):
        number = float(digits.rstrip("fFdDmM"))
        return int(number) if number == int(number) else number
    return None


def _text(token: str) -> str:
    with suppress(UnicodeError):
        if (quoted := _QUOTED.fullmatch(token)) and len(quoted[2]) <= _MAX_TEXT:
            known = re.sub(r"""\\(.)""", lambda e: e[0] if e[1] in "\\'\"0nrtfxu" else f"\\{e[0]}", quoted[2])
            text = codecs.decode(known.encode("latin-1", "backslashreplace"), "unicode_escape")
            return text.encode().decode()  # Half of a surrogate pair raises an error here.
    return ""


def code_in_reach(function: Part, parts: Sequence[Part]) -> str:
    """The function, the functions that it calls, and the declarations that those name, among all its file's `parts`."""
    helpers = callees(function, [part for part in parts if part.kind == function.kind])
    nearest = sorted(helpers, key=lambda helper: helper.name not in function.text)[:_MAX_HELPERS]
    texts = [part.text for part in (function, *nearest)]
    words = set(re.findall(r"\w+", " ".join(texts)))
    declared = (
        (part.text, re.findall(r"define\s+(\w+)|(\w+)[^\w=]*(?::[^=]*)?[={]", part.text[:200]))
        for part in parts
        if part.kind == DECLARATION
    )
    return "\n".join([*texts, *(text for text, names in declared if words & set(map("".join, names)))])


def constants_of(code: str, language: str) -> Constants:
    """The first ones come first. 0, 1 and 2 are left out, as random inputs are full of them."""
    tokens = token_texts(re.sub(r"#\s*define\b", " ", code), language)
    numbers: list[float | None] = []
    for before, token in zip(["", *tokens], tokens, strict=False):
        number = _number(token) if re.match(r"\.?\d", token) else _LIMITS.get(token)
        numbers += [number, -number] if number and before == "-" else [number]
    usable = (
        number for number in numbers if number is not None and number not in (0, 1, -1, 2) and abs(number) < 2**64
    )
    spaces = "\t\r\v\f" if _KNOW_SPACES.intersection(tokens) else ""
    return Constants(
        tuple(dict.fromkeys(usable))[:_MAX_EACH],
        tuple(dict.fromkeys([*filter(None, map(_text, tokens)), *spaces]))[:_MAX_EACH],
        bool({"null", "nullptr", "NULL", "None", "requireNonNull", "instanceof"} & set(tokens)),
    )
