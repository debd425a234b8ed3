"""The dataset audit: leaks, duplicates and lengths, and the text that a model's tokenizer would lose."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.records import Record, returns_dict
from sagkit.data.overlap.audit import DataAudit, audit_rows
from sagkit.data.overlap.minhash import MIN_SIMILARITY, SIMILARITY
from sagkit.data.schema.answers import answer_flags, answered_rows
from sagkit.data.schema.record import language_of, record_of, require_dataset, with_record
from sagkit.data.schema.rows import column, quantiles
from sagkit.languages.table import checked_languages

if TYPE_CHECKING:
    from sagkit.models.tokenizer import CodeTokenizer


class RoundTrip(Record):
    """How many targets change when encoded and decoded, an example, and the characters most often lost."""

    changed_targets: int
    example: str | None
    lost_characters: list[str]


class SplitTokens(Record):
    as_shipped: RoundTrip
    in_sagkit: RoundTrip
    source_tokens: dict[str, int]
    target_tokens: dict[str, int]
    cut_sources: int
    cut_targets: int


class TokenizerAudit(Record):
    name: str
    max_input_tokens: int
    max_output_tokens: int
    splits: dict[str, SplitTokens]


class Audit(DataAudit):
    unanswered: dict[str, int]
    tokenizer: TokenizerAudit | None


def round_trip(tokenizer: "CodeTokenizer", targets: Sequence[str]) -> RoundTrip:
    returned = map(tokenizer.decode, tokenizer.encode(targets))
    changed = [(target, back) for target, back in zip(targets, returned, strict=True) if target != back]
    lost = Counter(character for target, back in changed for character in Counter(target) - Counter(back))
    example, characters = changed[0][0][:60] if changed else None, [character for character, _ in lost.most_common(20)]
    return RoundTrip(changed_targets=len(changed), example=example, lost_characters=characters)


def _audit_tokenizer(data: DatasetDict, name: str, max_input: int, max_output: int) -> TokenizerAudit:
    from sagkit.models.factory import load_tokenizer_pair

    shipped, ours = load_tokenizer_pair(name, data.get("train"))
    splits, added = {}, len(ours.start) + 1
    for split, rows in data.items():
        sources, targets = column(rows, "source"), column(answered_rows(rows), "target")
        inputs, outputs = ([len(ids) + added for ids in ours.encode(texts)] for texts in (sources, targets))
        splits[split] = SplitTokens(
            as_shipped=round_trip(shipped, targets),
            in_sagkit=round_trip(ours, targets),
            source_tokens=quantiles(inputs),
            target_tokens=quantiles(outputs or [0]),
            cut_sources=sum(length > max_input for length in inputs),
            cut_targets=sum(length > max_output for length in outputs),
        )
    return TokenizerAudit(name=name, max_input_tokens=max_input, max_output_tokens=max_output, splits=splits)


@returns_dict
def audit(
    data: DatasetDict,
    *,
    language: str | None = None,
    similarity: float = SIMILARITY,
    tokenizer: str | Path | None = None,
    max_input_tokens: int = 512,
    max_output_tokens: int = 512,
) -> Audit:
    """Check data for leaks between splits, duplicates, targets that do not parse, and lengths.

    Args:
        data: Rows from `load_data`.
        language: The language of the targets, or a pair such as "java:csharp". The default is the data's own.
        similarity: The similarity from which two rows count as near-duplicates.
        tokenizer: A Hub id, a checkpoint or run folder, or "scratch". The report then also says what its tokenizer
            would lose, and what the two limits would truncate.
        max_input_tokens: The length limit for sources.
        max_output_tokens: The length limit for targets.

    Returns:
        The report, as `sagkit data audit --json` prints it.
    """
    require_dataset(data)
    if not MIN_SIMILARITY <= similarity <= 1:
        raise SagkitError(f"--similarity must be from {MIN_SIMILARITY} to 1, not {similarity}.")
    if min(max_input_tokens, max_output_tokens) < 1:
        raise SagkitError("--max-input-tokens and --max-output-tokens must be 1 or more.")
    data = DatasetDict({split: rows for split, rows in data.items() if len(rows)})
    data = with_record(data, checked_languages(language)) if language else data
    language = language_of(record_of(data))
    unanswered = {str(split): answer_flags(rows).count(False) for split, rows in data.items()}
    tokens = _audit_tokenizer(data, str(tokenizer), max_input_tokens, max_output_tokens) if tokenizer else None
    return Audit(**audit_rows(data, language, similarity).as_dict(), unanswered=unanswered, tokenizer=tokens)
