"""A histogram of how close a run's training drafts are to their references: Figure 7 of the ISAGWR paper."""

from collections import Counter
from collections.abc import Sequence

from sagkit.cards.examples import similarity
from sagkit.data.dataset_folder import open_folder
from sagkit.data.schema.rows import column
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.runs.run_folder import RunFolder

_MAX_ROWS = 2000
_BINS = 10


def _histogram(drafts: Sequence[str], references: Sequence[Sequence[str]]) -> list[tuple[float, float]]:
    """Each bin's middle and its share of the rows, both in percent."""
    bins = Counter(min(int(_BINS * share), _BINS - 1) for share in map(similarity, drafts, references))
    return [((2 * number + 1) * 50 // _BINS, 100 * bins[number] / len(drafts)) for number in range(_BINS)]


def draft_spread(folder: RunFolder, epoch: int) -> dict[str, list[tuple[float, float]]]:
    """Histograms of an epoch's snapshot and of the retrieved drafts, over evenly spaced rows. It may be empty."""
    if not folder.has_snapshot(epoch):
        return {}
    snapshot, train = folder.snapshot(epoch).to_pylist(), open_folder(folder.data)["train"]
    snapshot = snapshot[:: -(-len(snapshot) // _MAX_ROWS)]
    indices = {name: index for index, name in enumerate(column(train, "id"))}
    rows = train.select([indices[row["id"]] for row in snapshot])
    if folder.has_snapshot(0):
        retrieved = folder.snapshot(0)["draft"].take([indices[row["id"]] for row in snapshot]).to_pylist()
    else:
        retrieved = RetrievalMemory(train).drafts(column(rows, "source"), column(rows, "group"), training=True)
    references = column(rows, "references")
    return {
        "snapshot": _histogram([row["draft"] for row in snapshot], references),
        "retrieval": _histogram(retrieved, references),
    }
