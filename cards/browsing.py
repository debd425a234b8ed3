"""The dataset page's searchable list of sources, each with its answers, drafts and counterexamples."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from datasets import DatasetDict

from sagkit.cards.authorship import reference_verdicts
from sagkit.cards.examples import Pane, difference_pane, similarity
from sagkit.cards.privacy import redact
from sagkit.core.progress import truncated
from sagkit.data.schema.judgements import FAILED, PASSED, UNVERIFIED, Judgement, base_id, judged_drafts, rows_by_source
from sagkit.data.schema.rows import DRAFT_VERDICT_COLUMNS, TARGET_VERDICT_COLUMNS, Row, rows_of

_MAX_SOURCES, _MAX_PROGRAMS, _MAX_PAGE_CHARACTERS, _SEED = 1000, 8, 4_000_000, 0
# A failing draft that is this close to the answer has its differences marked.
_CLOSE = 0.7
_READ = (
    *(
        "id",
        "source",
        "target",
        "references",
        "reference_verdicts",
        "target_model",
        "judged_drafts",
        "path",
        "line",
        "licence",
    ),
    *("draft", "draft_model", "draft_origin", *DRAFT_VERDICT_COLUMNS, *TARGET_VERDICT_COLUMNS),
)
_ANSWER, _REFERENCE, _DRAFT = "Answer", "Reference", "Draft"
_NO_ANSWER, _UNCHECKED = "no answer", "unchecked"
_OUTCOMES = ("failing answer", "failing reference", "failing draft", UNVERIFIED, PASSED, "model-written", _NO_ANSWER)


class Program(NamedTuple):
    """An answer, further reference or draft. A draft that was never written is blank, and its judgement says why."""

    role: str
    code: str
    author: str | None
    judgement: Judgement | None


class Tag(NamedTuple):
    """One choice of the `menu` "outcome", "failure" or "split"."""

    menu: str
    name: str

    @property
    def key(self) -> str:
        return "_".join(f"{self.menu}:{self.name}".split())


class Entry(NamedTuple):
    id: str
    source: str
    place: str
    status: str
    why_unanswered: str
    tags: Sequence[Tag]
    programs: Sequence[tuple[Pane, Judgement | None]]
    omitted: int


class Choice(NamedTuple):
    tag: Tag
    listed: int
    total: int


class Listing(NamedTuple):
    """`entries` may be a sample of the `total` sources."""

    entries: Sequence[Entry]
    total: int
    menus: dict[str, list[Choice]]


def _programs(rows: Sequence[Row]) -> list[Program]:
    """The programs of one source, from the rows that `sag` repeated it as."""
    first = rows[0]
    drafts = [Program(_DRAFT, *draft) for draft in dict.fromkeys(chain.from_iterable(map(judged_drafts, rows)))]
    for row in rows:
        code, judgement = (row.get("draft") or "").strip(), Judgement.in_row(row, "draft_")
        if bool(code) != bool(judgement):
            drafts.append(Program(_DRAFT, code, row.get("draft_model") or row.get("draft_origin"), judgement))
    accepted = {draft.code: draft for draft in drafts if draft.judgement and draft.judgement.passed}
    answers = [Program(_ANSWER, first["target"], first.get("target_model"), Judgement.in_row(first, "target_"))]
    for code, verdict in reference_verdicts(first).items():
        _, _, author, judgement = accepted.get(code, Program(_REFERENCE, code, None, None))
        is_newer = verdict and not (judgement and judgement.verdict == verdict)
        answers.append(Program(_REFERENCE, code, author, Judgement(str(verdict)) if is_newer else judgement))
    answers = [answer for answer in answers if answer.code.strip()]
    kept = {answer.code for answer in answers if answer.author}
    return answers + [draft for draft in drafts if not (draft.code in kept and draft.code in accepted)]


def _tags(split: str, programs: Sequence[Program]) -> Iterator[Tag]:
    yield Tag("split", split)
    if not (programs and programs[0].role == _ANSWER):
        yield Tag("outcome", _NO_ANSWER)
    for role, _, author, judgement in programs:
        if author and role != _DRAFT:
            yield Tag("outcome", "model-written")
        if judgement and judgement.verdict == FAILED:
            yield Tag("outcome", f"failing {role.lower()}")
            yield from [Tag("failure", judgement.failure.replace("_", " "))] * bool(judgement.failure)
        elif judgement:
            yield Tag("outcome", PASSED if judgement.passed else UNVERIFIED)


def _status(programs: Sequence[Program]) -> str:
    """The answer's verdict, or else the best of the drafts'."""
    has_answer = bool(programs) and programs[0].role == _ANSWER
    judged = programs[:1] if has_answer and programs[0].judgement else programs
    verdicts = {program.judgement.verdict for program in judged if program.judgement}
    best = (verdict for verdict in (PASSED, FAILED, UNVERIFIED) if verdict in verdicts)
    return next(best, _UNCHECKED if has_answer else _NO_ANSWER)


def _pane(program: Program, answer: str) -> Pane:
    code, has_failed = truncated(program.code), _has_failed(program)
    is_close = has_failed and answer and similarity(code, [answer]) >= _CLOSE
    label = f"{program.role} by {truncated(redact(program.author), 200)}" if program.author else program.role
    return difference_pane(label, code, answer if is_close else None, "doubted")


def _has_failed(program: Program) -> bool:
    return program.judgement is not None and program.judgement.verdict == FAILED


def _shown(programs: Sequence[Program]) -> list[Program]:
    """A few of a source's programs, in order. The first of each role, verdict and failure is among them."""
    seen, ranks = Counter[tuple[str, ...]](), []
    for role, _, _, judgement in programs:
        seen[kind := (role, judgement.verdict, judgement.failure) if judgement else (role,)] += 1
        ranks.append(seen[kind])
    return [programs[at] for at in sorted(sorted(range(len(programs)), key=ranks.__getitem__)[:_MAX_PROGRAMS])]


def _cut(judgement: Judgement | None) -> Judgement | None:
    return judgement and Judgement(*(truncated(text) for text in judgement))


def _entry(split: str, rows: Sequence[Row], tags: Sequence[Tag]) -> Entry:
    first, programs = dict(rows[0]), _programs(rows)
    answer = truncated(rows[0]["target"].strip())
    shown = [(_pane(program, answer), _cut(program.judgement)) for program in _shown(programs)]
    place = [split, first.get("path"), first.get("line") and f"line {first['line']}", first.get("licence")]
    return Entry(
        id=base_id(rows[0]["id"]) if len(rows) > 1 else rows[0]["id"],
        source=truncated(rows[0]["source"]),
        place=", ".join(truncated(str(part), 200) for part in place if part),
        status=_status(programs),
        why_unanswered="" if answer else truncated(str(first.get("target_reason") or "")),
        tags=tags,
        programs=shown,
        omitted=len(programs) - len(shown),
    )


def _characters(entry: Entry) -> int:
    texts = ((*(text for text, _ in pane.code), *(judgement or ())) for pane, judgement in entry.programs)
    return len(entry.source) + len(entry.why_unanswered) + sum(map(len, chain.from_iterable(texts)))


def _in_turn(tags: Sequence[tuple[Tag, ...]]) -> Iterator[int]:
    """The sources' numbers, drawn at random from each tag in turn, so that any first few have the rare tags too."""
    by_tag: dict[Tag, list[int]] = {}
    for number in random.Random(_SEED).sample(range(len(tags)), len(tags)):
        for tag in tags[number]:
            by_tag.setdefault(tag, []).append(number)
    return iter(
        dict.fromkeys(number for turn in zip_longest(*by_tag.values()) for number in turn if number is not None)
    )


def listing_of(data: DatasetDict) -> Listing:
    sources: list[tuple[str, list[Row]]] = []
    for split, rows in data.items():
        read = rows_of(rows.select_columns([name for name in _READ if name in rows.column_names]))
        sources += [(str(split), [read[number] for number in numbers]) for numbers in rows_by_source(rows)]
    tags = [tuple(dict.fromkeys(_tags(split, _programs(own)))) for split, own in sources]
    entries, characters = dict[int, Entry](), 0
    for number in islice(_in_turn(tags), _MAX_SOURCES):
        entries[number] = _entry(*sources[number], tags[number])
        if (characters := characters + _characters(entries[number])) > _MAX_PAGE_CHARACTERS:
            break
    totals, counts = Counter(chain.from_iterable(tags)), Counter(tag for number in entries for tag in tags[number])
    offered = [
        *(Tag("outcome", name) for name in _OUTCOMES),
        *(tag for tag, _ in totals.most_common() if tag.menu != "outcome"),
    ]
    menus: dict[str, list[Choice]] = {}
    for tag in offered:
        if counts[tag] and (tag.menu != "split" or len(data) > 1):
            menus.setdefault(tag.menu, []).append(Choice(tag, counts[tag], totals[tag]))
    return Listing([entries[number] for number in sorted(entries)], len(sources), menus)
