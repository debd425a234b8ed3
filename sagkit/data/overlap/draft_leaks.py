"""Keeping held-out answers out of a model's input, which they can reach through drafts and masks.

A mask is made from its row's answer, a retrieved draft is another row's answer, and a model's draft is made from
whatever the model was shown. The answers behind a draft are its basis. They leak once their rows are held out.
"""

import hashlib
from collections.abc import Iterator, Sequence, Set

import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetDict
from numpy.typing import NDArray

from sagkit.core.progress import note
from sagkit.data.schema.record import DatasetRecord, Step, record_of
from sagkit.data.schema.rows import (
    DRAFT_COLUMNS,
    REVIEW_COLUMNS,
    batches_of,
    cells,
    each_cell,
    mapped,
    table_of,
    with_columns,
)

BASIS = "draft_basis"
RETRIEVAL = "retrieval"
# Besides the hashes of answers, a basis may name the row's own answer, and training answers that were not recorded.
OWN, _ANY = "own", "train"


def hashed_answer(answer: str) -> str:
    return hashlib.blake2b(answer.encode(), digest_size=8).hexdigest()


def _drafting_steps(record: DatasetRecord) -> list[Step]:
    """The steps from the last one that made drafts without reading earlier ones."""
    steps = record["steps"]
    starts = (
        number
        for number, step in enumerate(steps)
        if step["name"] == "rag" or (step["name"] == "sag" and step["settings"].get("draft_from") == "source")
    )
    return steps[max(starts, default=0) :]


def _reviews_shown(steps: Sequence[Step]) -> tuple[list[Step], Step | None]:
    """The review steps whose masks a model then drafted from, and the one whose masks the rows still have."""
    shown, last = [], None
    for step in steps:
        if step["name"] == "review":
            last = step
        elif step["name"] == "sag" and last:
            shown.append(last)
            last = None
    return shown, last


def oracle_caution(record: DatasetRecord) -> str | None:
    """What to tell every reader of a dataset whose held-out rows have the help of their answers, by request."""
    shown, last = _reviews_shown(_drafting_steps(record))
    if not any(step and step["settings"].get("oracle") for step in (*shown, last)):
        return None
    return (
        "This data has an oracle's help (review.oracle): the masks or drafts of its validation and test rows were "
        "made from their answers. Scores on them are not a model's own."
    )


def _bases(rows: Dataset, steps: Sequence[Step]) -> list[list[str]]:
    """The basis of each row's draft. Where a row does not hold it, the steps say what it may be."""
    assumed = [_ANY] * any(step["name"] == "rag" for step in steps) + [OWN] * bool(_reviews_shown(steps)[0])
    drafts = zip(*(cells(rows, name) for name in ("draft", "draft_origin", BASIS)), strict=True)
    return [
        [] if not draft else basis if basis is not None else [hashed_answer(draft)] if origin == RETRIEVAL else assumed
        for draft, origin, basis in drafts
    ]


def rewritten_basis(rows: Dataset, record: DatasetRecord) -> list[list[str]]:
    """The `draft_basis` column of the drafts that a model writes when it is shown the drafts and masks of `rows`."""
    shown = zip(_bases(rows, _drafting_steps(record)), cells(rows, "mask_spans"), strict=True)
    # A reviewed draft with no mask tells the model that it is right.
    return [basis if spans is None or OWN in basis else [*basis, OWN] for basis, spans in shown]


def _each_basis(rows: Dataset, steps: Sequence[Step]) -> Iterator[list[str]]:
    return (basis for batch in batches_of(rows, ("draft", "draft_origin", BASIS)) for basis in _bases(batch, steps))


def _made_from(rows: Dataset, steps: Sequence[Step], answers: Set[str]) -> NDArray[np.bool_]:
    if not answers or "draft" not in rows.column_names:
        return np.zeros(len(rows), bool)
    return np.fromiter((not answers.isdisjoint(basis) for basis in _each_basis(rows, steps)), bool)


def _emptied(rows: Dataset, flags: NDArray[np.bool_], names: Sequence[str]) -> Dataset:
    """`rows` with these columns emptied where `flags` is set."""
    start = 0

    def of_batch(batch: Dataset) -> Dataset:
        nonlocal start
        table, kept = table_of(batch), pa.array(np.arange(len(batch)), mask=flags[start : start + len(batch)])
        start += len(batch)
        emptied = {name: table[name].take(kept) for name in names if name in rows.column_names}
        if "draft" in emptied:
            emptied["draft"] = emptied["draft"].fill_null("")
        return with_columns(batch, emptied).select_columns(rows.column_names)

    return mapped(rows, of_batch) if flags.any() else rows


def without_drafts_from(data: DatasetDict, answers: Set[str], record: DatasetRecord) -> DatasetDict:
    """`data` with the drafts emptied that are one of these hashed `answers` of other rows, or were made from one."""
    steps, result = _drafting_steps(record), DatasetDict()
    for split, rows in data.items():
        result[split] = _emptied(rows, made := _made_from(rows, steps, answers), DRAFT_COLUMNS)
        if made.any():
            note(f"{made.sum():,} {split} draft(s) were made from the answers of removed rows, and are left out.")
    return result


def _leaked_answers(data: DatasetDict, steps: Sequence[Step], used: set[str], decontaminated: bool) -> set[str]:
    """Those of the `used` answers that are held out, or that left train because they resemble held-out ones."""
    decontaminated |= any(step["name"] == "decontaminate" and any(step["dropped"].values()) for step in steps)
    is_split = any(step["name"] in ("split", "hold_out") for step in steps)
    gone = used - {OWN, _ANY}
    if gone and "train" in data:
        gone.difference_update(hashed_answer(answer) for answer in each_cell(data["train"], "target") if answer)
    if gone and not decontaminated:
        held = [rows for split, rows in data.items() if split != "train"]
        references = (answer for rows in held for cell in each_cell(rows, "references") for answer in cell or ())
        gone.intersection_update(map(hashed_answer, references))
    return gone | ({_ANY} if is_split or decontaminated else set())


def model_inputs(data: DatasetDict, *, decontaminated: bool = False) -> DatasetDict:
    """The rows as a model may see them: without the drafts and masks that were made from held-out answers.

    No row is removed. Held-out rows keep what was made from their own answers only if `review.oracle` asked for it.
    `decontaminated` says that train has lost rows that repeat held-out ones, in a step that the record does not have.
    """
    record = record_of(data)
    steps, is_oracle = _drafting_steps(record), bool(oracle_caution(record))
    drafted = [rows for rows in data.values() if "draft" in rows.column_names]
    used = {answer for rows in drafted for basis in _each_basis(rows, steps) for answer in basis}
    leaked = _leaked_answers(data, steps, used, decontaminated)
    result, drafts, masks = DatasetDict(), 0, 0
    for split, rows in data.items():
        hides_own = split != "train" and not is_oracle
        forbidden = leaked | {OWN} if hides_own else leaked
        leaking, reviewed = _made_from(rows, steps, forbidden), np.zeros(len(rows), bool)
        for name in set(REVIEW_COLUMNS) & set(rows.column_names) if hides_own else ():
            reviewed |= np.fromiter((cell is not None for cell in each_cell(rows, name)), bool)
        result[split] = _emptied(_emptied(rows, leaking, DRAFT_COLUMNS), reviewed, REVIEW_COLUMNS)
        drafts, masks = drafts + leaking.sum(), masks + (reviewed & ~leaking).sum()
    if drafts:
        note(
            f"{drafts:,} draft(s) were made from held-out answers, and are left out. To give every row a draft, "
            "split and decontaminate first, and then make the drafts."
        )
    if masks:
        note(f"The masks of {masks:,} held-out row(s) were made from their answers, and are left out.")
    return result
