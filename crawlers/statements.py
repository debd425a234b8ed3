"""Parsing an AtCoder problem statement for its sample tests, its tolerance, and whether several answers are valid."""

import re
import tomllib
import unicodedata
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from bs4 import BeautifulSoup, Tag

from sagkit.crawlers.problems import Problem

_DEFAULT_TOLERANCE = 1e-6
_KNOWN_PROBLEMS = tomllib.loads(files("sagkit.crawlers").joinpath("known_problems.toml").read_text("utf-8"))
_HEADING = re.compile(r"(?:sample (input|output)|(入力|出力)例) ?(\d*)")
_BOUND = re.compile(r"(?:10 ?\^ ?[{(]? ?|1e)[-\u2212\u2013] ?(\d{1,2})|\b0\.(0*)1\b")
# An allowed error is said of the output. The story may have absolute differences, and errors, of its own.
_ALLOWED_ERROR = re.compile(
    r"\b(?:absolute|relative)(?: (?:or|and) (?:absolute|relative))? errors?\b|誤差"
    r"|\b(?:error|difference|precision)\b.*\b(?:judge|correct|accept)|\b(?:judge|correct|accept).*\b(?:error|difference)\b"
)
_CHOICES = r"(?:solution|answer|output|way|sequence|possibilit|candidate|combination|assignment|such|correct|valid)"
_SEVERAL = re.compile(
    r"\b(?:print|output) (?:any\b(?! (?:extra|addit|charac|lead|trail|unnec|other))"
    r"|one (?:such|of (?:them|these|those)|possible|valid))"
    r"|\bany (?:one )?of (?:them|these|those|such)\b.{0,40}(?:accepted|correct|printed|will do|fine)"
    rf"|\b(?:multiple|several|many|more than one)\b.{{0,30}}{_CHOICES}.{{0,100}}\b(?:any|whichever)\b"
    r"|\b(?:find|show|construct|determine|give) (?:any|one) (?:such|possible|valid|set|sequence|way|solution)"
    r"|\bany (?:such|valid|correct|solution|output|answer)\b.{0,80}\baccepted"
    r"|\b(?:answer|output|solution)s?\b.{0,80}\b(?:also|as well)\b.{0,20}\b(?:accepted|correct)"
    r"|\boutput (?:is|will be) (?:considered|judged|regarded)(?: as)? correct (?:if|when)"
    r"|\b(?:print|output|list)(?:ed)? (?:(?!\b(?:minimum|maximum|number of)\b).){0,60}in any order"
    r"|(?:どれ|いずれ)を出力して|(?:一|1|ひと)つ(?:を)?(?:出力|求め|構成|示し)"
)


def text_of(pre: Tag) -> str:
    """What a browser shows of a `<pre>`, with LF line ends."""
    parts: list[Any] = list(pre.descendants)
    texts = ("\n" if part.name == "br" else "" if isinstance(part, Tag) else part.get_text() for part in parts)
    return "".join(texts).replace("\r\n", "\n").removeprefix("\n")


def _samples(statement: Tag) -> list[tuple[str, str]]:
    """By their headings, since the input format is a `<pre>` too."""
    sides: tuple[dict[str, str], dict[str, str]] = ({}, {})
    for heading in statement.find_all("h3"):
        match = _HEADING.match(" ".join(unicodedata.normalize("NFKC", heading.get_text()).lower().split()))
        block = heading.find_next(["pre", "h3"])
        if match and block and block.name == "pre":
            sides[(match[1] or match[2]) in ("output", "出力")].setdefault(match[3], text_of(block))
    return [(given, sides[1][number]) for number, given in sides[0].items() if number in sides[1]]


def _tolerance(sentences: Sequence[str]) -> float | None:
    """A sentence must speak of an error in the output, and give its bound; or call it absolute or relative."""
    about = [sentence for sentence in sentences if _ALLOWED_ERROR.search(sentence)]
    if bound := next(filter(None, map(_BOUND.search, about)), None):
        return float(f"1e-{bound[1] or len(bound[2]) + 1}")
    return _DEFAULT_TOLERANCE if any(re.search("relative error|相対誤差", sentence) for sentence in about) else None


def read_problem(html: str, name: str, contest: str, title: str) -> Problem:
    """The English statement counts where there is one; the Japanese repeats its samples."""
    whole = BeautifulSoup(html, "html.parser")
    statement = whole.select_one(".lang-en") or whole
    samples = _samples(statement) or _samples(whole)
    for power in statement.find_all("sup"):
        power.insert(0, "^")
    for block in statement.find_all(["p", "li", "h3", "pre", "section"]):
        block.insert_after("\0")
    sentences = [" ".join(part.split()) for part in re.split(r"\0|\.\s|。", statement.get_text().lower())]
    tolerance = _tolerance(sentences) or (_DEFAULT_TOLERANCE if name in _KNOWN_PROBLEMS["tolerance"] else None)
    # With a tolerance, other output is accepted too, and the tolerance covers it.
    several = name in _KNOWN_PROBLEMS["several_answers"] or (not tolerance and any(map(_SEVERAL.search, sentences)))
    return Problem(name, contest, title, samples, tolerance, several)
