"""The inference settings that a run's manifest records."""

from sagkit.core.records import Record

MAX_ROUNDS, MAX_HITS, USUAL_BUDGET = 100, 32, 8


class InferenceConfig(Record):
    """Draft from each of `hits` and select one; then rewrite up to `max_rounds` times, and answer after `rounds`.

    Tokens whose probability is below `threshold` are masked. Without a reviewer it is None. For a run that `repairs`,
    the threshold applies to the probability that the whole draft is right.
    """

    retriever: str | None = None
    hits: int = 1
    threshold: float | None = None
    rounds: int = 0
    max_rounds: int = 0
    repairs: bool = False
