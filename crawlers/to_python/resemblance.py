"""Decontamination by trigram Jaccard similarity. It is needed because both upstream sets come from one site."""

import builtins
import keyword
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from sagkit.crawlers.to_python.functions import Pair

_JACCARD = 0.6
_CPP_WORDS = "int long char bool double float void string vector true false unsigned"
_RESERVED = {*keyword.kwlist, *dir(builtins), *_CPP_WORDS.split()}
Trigram = tuple[str, str, str]


def _views(pair: Pair) -> list[set[Trigram]]:
    """Each side's token trigrams: as written, and with names numbered, so that a renamed copy is found too."""
    views = []
    for code in (pair.source, pair.target):
        tokens = re.findall(r"\w+|[^\w\s(){}]", code)
        names = dict.fromkeys(token for token in tokens if re.match("[A-Za-z_]", token) and token not in _RESERVED)
        numbers = {name: f"v{number}" for number, name in enumerate(names)}
        for words in (tokens, [numbers.get(token, token) for token in tokens]):
            views.append(set(zip(words, words[1:], words[2:], strict=False)))
    return views


class HeldOutIndex:
    def __init__(self, held_out: Iterable[Pair]) -> None:
        self._views = list(map(_views, held_out))
        self._rows_with: dict[tuple[int, Trigram], list[int]] = defaultdict(list)
        for row, views in enumerate(self._views):
            for view, trigrams in enumerate(views):
                for trigram in trigrams:
                    self._rows_with[view, trigram].append(row)

    def resembles(self, pair: Pair) -> bool:
        for view, trigrams in enumerate(_views(pair)):
            shared = Counter(row for trigram in trigrams for row in self._rows_with.get((view, trigram), ()))
            for row, count in shared.items():
                if count / (len(trigrams) + len(self._views[row][view]) - count) >= _JACCARD:
                    return True
        return False
