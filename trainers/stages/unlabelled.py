"""The rows that self-training finds answers for: adding and checking them, and a round's steps for them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.core.storage import kind_of
from sagkit.core.store import job_store
from sagkit.data.loading import Data, load_data
from sagkit.data.merging import merge_data
from sagkit.data.overlap.split_comparison import held_out
from sagkit.data.schema.answers import SOURCE_IS_ANSWERED, answer_flags, without_answers
from sagkit.data.schema.record import Step, record_of, with_record, with_step
from sagkit.data.schema.rows import cells, column, rows_of, with_columns
from sagkit.data.schema.text import source_key
from sagkit.data.splits import with_validation
from sagkit.data.yields import commonest_labels, commonest_skips, verify_summary
from sagkit.generators.base import Generator
from sagkit.runs.manifest import HistoryEntry
from sagkit.trainers.setup.settings import SelfTrainSettings
from sagkit.transforms.accept import Accept
from sagkit.transforms.base import NoRowsLeftError
from sagkit.transforms.decontaminate import Decontaminate
from sagkit.transforms.pipeline import Pipeline
from sagkit.transforms.sag import Sag
from sagkit.transforms.verify import Verify
from sagkit.transforms.voting import MIN_VOTERS

_PROBED_AT_ONCE = 100


def _read_unlabelled(unlabelled: Data, columns: Mapping[str, Any]) -> DatasetDict:
    """A file may have the column of answers, or lack it. A saved dataset has sagkit's own columns."""
    if isinstance(unlabelled, str | Path) and kind_of(Path(unlabelled).expanduser()):
        return load_data(unlabelled)
    with suppress(SagkitError):
        return load_data(unlabelled, **columns)
    try:
        return load_data(unlabelled, **{**columns, "target_column": "target"})
    except SagkitError as error:
        advice = " --unlabelled is read with the flags of --data. If it needs others, save it with `sagkit data get`."
        raise SagkitError(f"{error}{advice * ('-column' in str(error))}") from None


def with_unlabelled(data: DatasetDict, unlabelled: Data, columns: Mapping[str, Any]) -> DatasetDict:
    """`data`, with the sources of `unlabelled`'s training rows. `columns` say how to read those, if they are files."""
    more = _read_unlabelled(unlabelled, columns)
    for name, given in (("--data", data), ("--unlabelled", more)):
        if "train" not in given:
            raise SagkitError(f"{name} has no train split, only {list(given)}. Add a file with train in its name.")
    if others := [str(split) for split in more if split != "train"]:
        note(f"Only the train split of --unlabelled is used, and not its {' or '.join(others)}.")
    if answered := sum(answer_flags(more["train"])):
        note(f"The answers of {answered:,} rows of --unlabelled are not used. To train on them, put them in --data.")
    data, record = with_validation(data), record_of(data)
    # Merging would warn of the rows that are about to be left out.
    sources = with_record(DatasetDict(train=without_answers(more["train"])), {"target_language": None})
    sources = DatasetDict(train=decontaminated(DatasetDict({**data, **sources}))["train"])
    return with_record(merge_data([data, sources]), {"protocol": record["protocol"]})


def verify_step(data: DatasetDict, settings: SelfTrainSettings) -> Verify:
    """A query with no answer has nothing to be compared with but the other drafts."""
    return Verify(**settings.verify or {}, vote=record_of(data)["target_language"] == "sql")


def round_steps(
    data: DatasetDict, generator: Generator, settings: SelfTrainSettings, number: int, seed: int
) -> Pipeline:
    verify = verify_step(data, settings)
    sag = Sag(
        model=generator,
        skip_answered=True,
        limit=settings.sources[:number][-1] if settings.sources else len(data["train"]),
        temperature=settings.temperature,
        seed=(seed + number) % 2**32,
        candidates=max(settings.budget, MIN_VOTERS) if verify.vote else 1,
        budget=None if verify.vote else settings.budget,
        guided=settings.guided and generator.has_fast_path and not verify.vote,
    )
    return Pipeline([sag, verify, Accept(keep=1, keep_unanswered=True)])


def check_unlabelled(data: DatasetDict, settings: SelfTrainSettings) -> None:
    """Refuse data that has too few verifiable rows without an answer, before any training is spent on it."""
    rows = [row for row in rows_of(data["train"]) if not row["target"].strip()]
    if not rows:
        raise SagkitError(
            "Every training row has an answer, so selftrain has nothing to draft. Add --unlabelled DATA, or rows "
            "whose target is blank."
        )
    (verify := verify_step(data, settings)).check(data)
    verify.require_checks(data)
    reasons = list[str]()
    with job_store() as store:
        verifier = verify.verifier(data, store)
        while reasons.count("") < settings.min_solved and (some := rows[len(reasons) :][:_PROBED_AT_ONCE]):
            reasons += verify.skip_reasons(verifier, list(map(verifier.problem, some)))
    if (count := reasons.count("")) < settings.min_solved:
        why = f" The others: {commonest_skips(list(filter(None, reasons)))}." if any(reasons) else ""
        raise SagkitError(
            f"Only {count:,} of the {len(rows):,} rows without an answer can be verified, and selftrain.min_solved "
            f"asks for {settings.min_solved:,}.{why} Add rows that have a column named `tests`, a database, or a "
            "source that runs in the language that --language names."
        )
    if verify.vote:
        warn("A query passes if most of its row's drafts give the same result, and they may all be wrong.")


def decontaminated(data: DatasetDict, left_out: Mapping[str, int] | None = None) -> DatasetDict:
    """`data` without the unanswered rows that resemble a held-out row, or repeat the source of an answered one.

    The recorded step also counts the answered rows that were `left_out` before it.
    """
    train, answered = data["train"], answer_flags(data["train"])
    if not (numbers := [at for at, has_answer in enumerate(answered) if not has_answer]):
        return data
    sources = with_columns(train.select(numbers), {"id": list(map(str, numbers))})
    held = {split: data[split] for split in held_out(data)}
    none_left = f"All {len(sources):,} rows without an answer resemble a validation or test row. Add other sources."
    try:
        clean = Decontaminate(by=["source", "group"])(DatasetDict({"train": sources} | held))
    except NoRowsLeftError:
        raise SagkitError(none_left) from None
    keys, tests = list(map(source_key, column(train, "source"))), cells(train, "tests")
    known = {key for key, has_answer in zip(keys, answered, strict=True) if has_answer}
    unlike = set(map(int, column(clean["train"], "id")))
    # The same tests give away a request in other words. A query's tests are databases, which many rows share.
    tested = () if record_of(data)["target_language"] == "sql" else held.values()
    held_tests = {str(own) for rows in tested for own in cells(rows, "tests") if own}
    same_tests = {at for at in unlike if str(tests[at]) in held_tests}
    if same_tests == unlike:
        raise SagkitError(none_left)
    repeats = {at for at in unlike - same_tests if keys[at] in known}
    if same_tests:
        note(f"{len(same_tests):,} row(s) without an answer have a held-out row's tests, and are left out.")
    if repeats:
        note(f"{len(repeats):,} row(s) without an answer repeat an answered source, and are left out.")
    step: Step = record_of(clean)["steps"][-1]
    step["dropped"] |= {"same_tests": len(same_tests), SOURCE_IS_ANSWERED: len(repeats), **(left_out or {})}
    new = unlike - same_tests - repeats
    kept = train.select([at for at, has_answer in enumerate(answered) if has_answer or at in new])
    return with_step(DatasetDict({"train": kept} | held), DatasetDict(train=train), step)


def drafting_entry(number: int, data: DatasetDict, minutes: float) -> HistoryEntry:
    """The history's entry for a round whose last steps were `verify` and `accept`."""
    summary = verify_summary(record_of(data)["steps"][-2])
    assert summary
    drafts = summary.drafts["train"]
    commonest = commonest_labels(drafts.failures | drafts.unverified_reasons)
    reason = f"{drafts.solved:,} of {drafts.attempted:,} drafted sources have a passing draft."
    reason += f" The commonest faults, counted over all drafts: {commonest}." * bool(commonest)
    return HistoryEntry(
        stage="round", epoch=number, drafted=drafts.attempted, solved=drafts.solved, reasons=[reason], minutes=minutes
    )
