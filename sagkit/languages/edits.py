"""Which differences between a draft and a right program matter."""

import re
from collections.abc import Callable, Sequence

from rapidfuzz.distance import Indel, Levenshtein, Prefix

_PIECES = re.compile(r"\s+|\w+|.")


def common_start(text: str, other: str) -> int:
    """The number of characters before the first difference."""
    return int(Prefix.similarity(text, other))


def closest(draft: str, programs: Sequence[str]) -> str:
    pieces = _PIECES.findall(draft)
    return max(programs, key=lambda program: Indel.normalized_similarity(pieces, _PIECES.findall(program)))


def _hunks(draft: Sequence[str], program: Sequence[str], *, paired: bool) -> list[tuple[str, str]]:
    """Both texts in aligned parts. If `paired`, a run of as many changed items on each side is taken item by item."""
    runs: list[tuple[bool, list[str], list[str]]] = []
    for tag, start, end, first, last in Levenshtein.opcodes(draft, program).as_list():
        if not runs or runs[-1][0] != (tag == "equal"):
            runs.append((tag == "equal", [], []))
        runs[-1][1].extend(draft[start:end])
        runs[-1][2].extend(program[first:last])
    hunks: list[tuple[str, str]] = []
    for _, ours, theirs in runs:
        is_paired = paired and len(ours) == len(theirs)
        hunks += zip(ours, theirs, strict=True) if is_paired else [("".join(ours), "".join(theirs))]
    return hunks


def nearest_passing(draft: str, program: str, passes: Callable[[str], bool], trials: int = 32) -> str:
    """`program`, with as much of `draft`'s wording as it can take and still pass: by lines, and then by tokens.

    What still differs is then an error of the draft, and no matter of style. `passes` is called up to `trials` times.
    """
    for paired, split in ((True, lambda code: f"{code}\n".splitlines(keepends=True)), (False, _PIECES.findall)):
        hunks = _hunks(split(draft), split(program), paired=paired)
        parts = [theirs for _, theirs in hunks]
        for at, (ours, theirs) in enumerate(hunks):
            if (
                ours != theirs
                and (trials := trials - 1) >= 0
                and passes("".join([*parts[:at], ours, *parts[at + 1 :]]))
            ):
                parts[at] = ours
        program = "".join(parts).removesuffix("\n" * paired)
    return program
