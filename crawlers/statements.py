"""A problem's samples and marks, from its statement. The site and CodeNet share this markup."""

import re
import tomllib
import unicodedata
from functools import cache
from importlib.resources import files

from bs4 import BeautifulSoup, Tag

from sagkit.crawlers.problems import Problem

_USUAL_TOLERANCE = 1e-6
_HEADING = re.compile(r"(?:sample (input|output)|(入力|出力)例) ?(\d*)")
_ERROR = re.compile(r"(?:absolute|relative) (?:error|difference)|誤差")
_BOUND = re.compile(r"(?:10 ?\^ ?\{? ?|1e)[-\u2212] ?(\d{1,2})")
_SEVERAL = re.compile(
    r"(?:print|output) any\b|any (?:one )?of (?:them|these|those)[^.]{0,30}(?:accepted|correct)"
    r"|(?:multiple|several|more than one)[^.]{0,30}(?:solutions?|answers?|outputs?)[^.]{0,80}\bany\b"
    r"|(?:print|output)[^.]{0,60}in any order|(?:どれ|いずれ)を出力して"
)


@cache
def _known() -> dict[str, list[str]]:
    return tomllib.loads(files("sagkit.crawlers").joinpath("known_problems.toml").read_text("utf-8"))


def text_of(pre: Tag) -> str:
    """What a browser shows of a `<pre>`, with LF line ends."""
    return pre.get_text().replace("\r\n", "\n").removeprefix("\n")


def _samples(statement: Tag) -> list[tuple[str, str]]:
    """By their headings, since the input format is a `<pre>` too."""
    sides: tuple[dict[str, str], dict[str, str]] = ({}, {})
    for heading in statement.find_all("h3"):
        match = _HEADING.match(" ".join(unicodedata.normalize("NFKC", heading.get_text()).lower().split()))
        block = heading.find_next(["pre", "h3"])
        if match and block and block.name == "pre":
            sides[(match[1] or match[2]) in ("output", "出力")].setdefault(match[3], text_of(block))
    return [(given, sides[1][number]) for number, given in sides[0].items() if number in sides[1]]


def read_problem(html: str, name: str, contest: str, title: str) -> Problem:
    """The English statement counts where there is one; the Japanese repeats its samples."""
    whole = BeautifulSoup(html, "html.parser")
    statement = whole.select_one(".lang-en") or whole
    words = " ".join(statement.get_text().lower().split())
    tolerance = _USUAL_TOLERANCE if name in _known()["tolerance"] else None
    if error := _ERROR.search(words):
        bound = _BOUND.search(words, error.end(), error.end() + 200)
        tolerance = float(f"1e-{bound[1]}") if bound else _USUAL_TOLERANCE
    several = name in _known()["several_answers"] or bool(_SEVERAL.search(words))
    return Problem(name, contest, title, _samples(statement) or _samples(whole), tolerance, several)
