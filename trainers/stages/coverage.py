"""Checks before training of how much text the tokenizer and the length limits would lose."""

from typing import Any

import numpy as np
from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.data.schema.rows import batches_of, column, rows_of
from sagkit.generators.base import Generator
from sagkit.generators.prompts import ChatFormat, PromptFormat, SeparatorFormat
from sagkit.generators.row_fit import TooLong, too_long
from sagkit.models.audit import RoundTrip, round_trip
from sagkit.models.checkpoint import position_limit
from sagkit.models.factory import MAX_LENGTH, SCRATCH
from sagkit.models.limits import RowLengths
from sagkit.models.tokenizer import CodeTokenizer
from sagkit.runs.manifest import Coverage
from sagkit.trainers.setup.settings import RunSettings


def _cure(found: TooLong, config: Any, settings: RunSettings) -> str:
    """Name the limits that would hold every row, or else say that this model has too few positions."""
    needed = found.lengths.longest
    positions = None if settings.model.name == SCRATCH else position_limit(config)
    if (positions and (max(needed) if config.is_encoder_decoder else sum(needed)) > positions) or max(
        needed
    ) > MAX_LENGTH:
        most = min(positions or MAX_LENGTH, MAX_LENGTH)
        return f"They do not fit into {most:,} positions, so shorten them or choose a --model that has more"
    sides = zip(("input", "output"), needed, (found.sources, found.targets), strict=True)
    return "Add " + " ".join(f"--set model.max_{side}_tokens={size}" for side, size, rows in sides if rows)


def left_out(rows: list[int], train: Dataset, causes: str, cure: str, settings: RunSettings) -> list[int]:
    """Return the numbers of the `rows` that are too long once the user is told of them, and refuse if they are many."""
    summary = f"{len(rows):,} of {len(train):,} training rows are too long, such as {train[rows[0]]['id']!r}: {causes}."
    if len(rows) == len(train):
        raise SagkitError(f"{summary} {cure}.")
    if len(rows) > settings.max_too_long * len(train):
        raise SagkitError(f"{summary} {cure}. To train without them, add --set max_too_long=1.")
    note(f"{summary} The model does not train on them.")
    return rows


def _too_long(prompt_format: PromptFormat, tokenizer: CodeTokenizer, config: Any, train: Dataset) -> TooLong:
    sources, targets, lengths, start = list[int](), list[int](), [], 0
    for batch in batches_of(train, ["source", "target"]):
        found = too_long(prompt_format, tokenizer, config, rows_of(batch))
        sources += [start + row for row in found.sources]
        targets += [start + row for row in found.targets]
        lengths.append(found.lengths)
        start += len(batch)
    return TooLong(sources, targets, RowLengths(*map(np.concatenate, zip(*lengths, strict=True))))


def rows_too_long(config: Any, tokenizer: CodeTokenizer, train: Dataset, settings: RunSettings) -> list[int]:
    """Return the numbers of the training rows that the limits would cut, and refuse if they are many."""
    prompt_format = SeparatorFormat(tokenizer) if config.is_encoder_decoder else ChatFormat(tokenizer)
    found = _too_long(prompt_format, tokenizer, config, train)
    if not (rows := found.rows):
        return []
    sides = zip(("input", "output"), ("source", "target"), found[:2], found.lengths.longest, strict=True)
    causes = " and ".join(
        f"{len(over):,} have a {part} over {config.sagkit[f'max_{side}_tokens']:,} tokens (the longest has {longest:,})"
        for side, part, over, longest in sides
        if over
    )
    return left_out(rows, train, causes, _cure(found, config, settings), settings)


def _coverage(generator: Generator, rows: Dataset) -> tuple[Coverage, RoundTrip | None]:
    """A split's counts, and what the tokenizer loses in the first batch that it changes."""
    counts, first_loss = Coverage(changed_targets=0, cut_targets=0, cut_inputs=0), None
    for batch in batches_of(rows):
        generator.tokenizer.cache(targets := column(batch, "target"))
        lost = round_trip(generator.tokenizer, targets)
        first_loss = first_loss or (lost if lost.changed_targets else None)
        counts.changed_targets += lost.changed_targets
        counts.cut_targets += sum(ids[-1] != generator.tokenizer.end for ids in generator.labels(targets))
        counts.cut_inputs += sum(prompt.truncated for prompt in generator.inputs(batch))
    return counts, first_loss


def check_coverage(generator: Generator, data: DatasetDict) -> dict[str, Coverage]:
    """For each split, count and warn of the targets that change or are truncated, and the truncated inputs."""
    tokenizer, counts = generator.tokenizer, {}
    for split, rows in data.items():
        found, lost = _coverage(generator, rows)
        if lost:
            warn(
                f"The tokenizer changes {found.changed_targets} of {len(rows)} {split} targets, such as "
                f"{lost.example!r}. Characters lost: {lost.lost_characters}."
            )
        inputs = "sources with their drafts" if "draft" in rows.column_names else "sources"
        for count, what, key in ((found.cut_targets, "targets", "output"), (found.cut_inputs, inputs, "input")):
            if count:
                limit = getattr(generator, f"max_{key}_tokens")
                warn(f"{count} of {len(rows)} {split} {what} are over {limit} tokens (model.max_{key}_tokens).")
        counts[split] = found
    if not any(count.changed_targets for count in counts.values()):
        note(f"Every target survives the tokenizer ({len(tokenizer.pretrained):,} entries).")
    return counts
