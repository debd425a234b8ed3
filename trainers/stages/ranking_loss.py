"""A listwise ranking loss that trains an encoder to embed sources close together if their code is similar."""

import random
from collections.abc import Sequence

import torch
from datasets import Dataset
from rapidfuzz.distance import Indel
from torch import Tensor

from sagkit.data.schema.rows import column
from sagkit.data.schema.text import source_key
from sagkit.engine.families import has_fast_path
from sagkit.engine.forward import ForwardConfig
from sagkit.languages.tokens import lexical_tokens
from sagkit.models.batches import IGNORE_INDEX, Example, bucketed_width, padded
from sagkit.models.device import autocast
from sagkit.retrieval.bm25 import Bm25
from sagkit.retrieval.embedder import Embedder

SET_SIZE = 8
_NEIGHBOURS, _MAX_TOKENS = 12, 1000
_CODE_TEMPERATURE, _TEMPERATURE = 0.1, 0.1


class RankingLoss:
    """The loss as a `Trainable`. An example is a set: a row, some with similar sources and some with similar code.

    Each of them ranks the others, so no set's loss depends on the rest of its batch.
    """

    def __init__(self, embedder: Embedder, train: Dataset, seed: int) -> None:
        self.model, self._seed = embedder.towers, seed
        self._device = next(self.model.parameters()).device
        self.has_fast_path = has_fast_path(self.model["source"].encoder)
        self._sources, self._targets, self._groups = (column(train, name) for name in ("source", "target", "group"))
        self._ids = embedder.ids(self._sources)

    @staticmethod
    def epoch_size(rows: int) -> int:
        """Return the number of sets in an epoch, chosen so that it reads as many sources as there are rows."""
        return -(-rows // SET_SIZE)

    def examples(self, epoch: int) -> list[Example]:
        """Sample an epoch's sets. The labels are a set's row indices, and `inputs` has its longest source's length."""
        rng, rows = random.Random(f"{self._seed}:{epoch}"), range(len(self._ids))
        anchors = rng.sample(rows, self.epoch_size(len(rows)))
        by_source, by_code = (
            Bm25(texts).hits([texts[row] for row in anchors], ([row] for row in anchors), _NEIGHBOURS)
            for texts in (self._sources, self._targets)
        )
        examples = []
        for anchor, *found in zip(anchors, by_source, by_code, strict=True):
            near = [row for hits in found for row in rng.sample(hits, min(3, len(hits)))]
            members = [*dict.fromkeys([anchor, *near]), *rng.choices(rows, k=SET_SIZE)][:SET_SIZE]
            examples.append(Example(range(max(len(self._ids[row]) for row in members)), members))
        return examples

    def _code_similarity(self, rows: Sequence[int]) -> Tensor:
        """Return the code similarity of each pair of rows, or -1 for a pair that retrieval would exclude."""
        codes = [lexical_tokens(self._targets[row])[:_MAX_TOKENS] for row in rows]
        kinds = [(self._groups[row], source_key(self._sources[row])) for row in rows]
        return torch.tensor(
            [
                [
                    -1.0 if ours[0] == theirs[0] or ours[1] == theirs[1] else Indel.normalized_similarity(code, other)
                    for theirs, other in zip(kinds, codes, strict=True)
                ]
                for ours, code in zip(kinds, codes, strict=True)
            ]
        )

    def tensors(self, examples: Sequence[Example]) -> list[Tensor]:
        rows = [self._ids[row].tolist() for example in examples for row in example.labels]
        ids = padded(rows, IGNORE_INDEX, width=bucketed_width(rows, self._device if self.has_fast_path else None))
        return [
            ids.view(len(examples), SET_SIZE, -1),
            torch.stack([self._code_similarity(example.labels) for example in examples]),
        ]

    def loss(self, config: ForwardConfig, ids: Tensor, similarity: Tensor) -> Tensor:
        """Return the cross-entropy between the rankings by cosine and by code similarity, summed over rows."""
        vectors = self.model["source"](config, ids.flatten(0, 1)).unflatten(0, ids.shape[:2])  # (sets, rows, width)
        with autocast(self._device, torch.float32):
            wanted = (similarity / _CODE_TEMPERATURE).masked_fill(similarity < 0, -1e4).softmax(-1) * (similarity >= 0)
            scores = (vectors @ vectors.mT / _TEMPERATURE).masked_fill(similarity < 0, -1e4)
            loss: Tensor = -(wanted * scores.log_softmax(-1)).sum()
        return loss
