"""A check before training of how much text the tokenizer and the length limits would lose."""

from datasets import DatasetDict

from sagkit.core.progress import note, warn
from sagkit.data.schema.rows import column
from sagkit.generators.base import Generator
from sagkit.models.audit import round_trip
from sagkit.runs.manifest import Coverage

_HIGH_TRUNCATION_SHARE = 0.1


def check_coverage(generator: Generator, data: DatasetDict) -> dict[str, Coverage]:
    """For each split, count and warn of the targets that change or are truncated, and the truncated inputs."""
    tokenizer, counts = generator.tokenizer, {}
    for split, rows in data.items():
        targets = column(rows, "target")
        lost = round_trip(tokenizer, targets)
        cut_targets = sum(ids[-1] != tokenizer.end for ids in generator.labels(targets))
        cut_inputs = sum(prompt.truncated for prompt in generator.inputs(rows))
        if lost.changed_targets:
            warn(
                f"The tokenizer changes {lost.changed_targets} of {len(rows)} {split} targets, such as "
                f"{lost.example!r}. Characters lost: {lost.lost_characters}."
            )
        for count, what, key in ((cut_targets, "targets", "output"), (cut_inputs, "inputs", "input")):
            if count:
                limit = getattr(generator, f"max_{key}_tokens")
                advice = " That is many: stop now, and start again with a higher limit, or shorter rows."
                warn(
                    f"{count} of {len(rows)} {split} {what} are cut to {limit} tokens (model.max_{key}_tokens)."
                    + advice * (split == "train" and count > _HIGH_TRUNCATION_SHARE * len(rows))
                )
        counts[split] = Coverage(changed_targets=lost.changed_targets, cut_targets=cut_targets, cut_inputs=cut_inputs)
    if not any(count.changed_targets for count in counts.values()):
        note(f"Every target survives the tokenizer ({len(tokenizer.pretrained):,} entries).")
    return counts
