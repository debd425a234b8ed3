"""What a generator's tokenizer and length limits would lose of the data, found before training."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from datasets import DatasetDict

from sagkit.core.progress import note, warn
from sagkit.data.rows import column
from sagkit.generators.encoder_decoder import Generator
from sagkit.models.tokenizer import CodeTokenizer


def losses(tokenizer: CodeTokenizer, targets: Sequence[str]) -> dict[str, Any]:
    """How many targets do not survive encoding and decoding, the first of them, and the characters most lost."""
    returned = map(tokenizer.decode, tokenizer.encode(targets))
    changed = [(target, back) for target, back in zip(targets, returned, strict=True) if target != back]
    lost = Counter(character for target, back in changed for character in Counter(target) - Counter(back))
    return {
        "changed_targets": len(changed),
        "example": changed[0][0][:60] if changed else None,
        "lost_characters": [character for character, _ in lost.most_common(20)],
    }


def check_coverage(generator: Generator, data: DatasetDict) -> dict[str, dict[str, int]]:
    """For each split, count and report the targets that change or are cut, and the inputs that are cut."""
    tokenizer, counts = generator.tokenizer, {}
    for split, rows in data.items():
        targets = column(rows, "target")
        lost = losses(tokenizer, targets)
        cut_targets = sum(ids[-1] != tokenizer.end for ids in generator.labels(targets))
        cut_inputs = sum(joined.cut for joined in generator.inputs(rows))
        if changed := lost["changed_targets"]:
            warn(
                f"The tokenizer changes {changed} of {len(rows)} {split} targets, such as "
                f"{lost['example']!r}. Characters lost: {lost['lost_characters']}."
            )
        for cut, what, key in ((cut_targets, "targets", "output"), (cut_inputs, "inputs", "input")):
            if cut:
                limit = getattr(generator, f"max_{key}_tokens")
                warn(f"{cut} of {len(rows)} {split} {what} are cut to {limit} tokens (model.max_{key}_tokens).")
        counts[split] = {
            "changed_targets": changed,
            "cut_targets": cut_targets,
            "cut_inputs": cut_inputs,
        }
    if not any(count["changed_targets"] for count in counts.values()):
        note(f"Every target survives the tokenizer ({len(tokenizer.pretrained):,} entries).")
    return counts
