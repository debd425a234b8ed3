"""Diffs between a draft and a correct program, reduced to the differences that make the draft fail."""

from collections.abc import Callable, Sequence

from rapidfuzz.distance import Indel, Levenshtein, Prefix

from sagkit.languages.tokens import gaps_and_tokens


def _pieces(code: str) -> list[str]:
    return list(filter(None, gaps_and_tokens(code)))


def common_start(text: str, other: str) -> int:
    """The number of characters before the first difference."""
    return int(Prefix.similarity(text, other))


def closest(draft: str, programs: Sequence[str]) -> str:
    """The program that is most similar to `draft`, by their tokens and white space."""
    pieces = _pieces(draft)
    return max(programs, key=lambda program: Indel.normalized_similarity(pieces, _pieces(program)))


def _hunks(draft: Sequence[str], program: Sequence[str], *, paired: bool) -> list[tuple[str, str]]:
    """Both texts as aligned parts. If `paired`, changed runs of equal length are split into one part for each item."""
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
    """Edit `program` towards `draft` for as long as it still passes, first by lines and then by tokens.

    What still differs is then an error of the draft, and not style. `passes` is called at most `trials` times.
    """
    for paired, split in ((True, lambda code: f"{code}\n".splitlines(keepends=True)), (False, _pieces)):
        hunks = _hunks(split(draft), split(program), paired=paired)
        parts = [theirs for _, theirs in hunks]
        differing = [index for index, (ours, theirs) in enumerate(hunks) if ours != theirs][:trials]
        trials -= len(differing)
        for index in differing:
            edited = [*parts[:index], hunks[index][0], *parts[index + 1 :]]
            if passes("".join(edited)):
                parts = edited
        program = "".join(parts).removesuffix("\n" * paired)
    return program
