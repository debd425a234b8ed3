"""Near-duplicate search with MinHash and locality-sensitive hashing, which avoids comparing all pairs of rows.

Two texts are near when `similarity` of their tokens lie on their longest common subsequence. Where texts are mostly
boilerplate, that is a share of their other tokens. MinHash over token bigrams proposes a bounded number of candidates
for each row, and each candidate is then compared in full. So a reported pair is always near, while a near pair is
missed now and then.

Token hashes, signatures, band keys and candidates lie in spilled tables, so memory holds a few numbers for each row.
"""

import math
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import Field
from rapidfuzz.distance import Indel
from rapidfuzz.process import cpdist
from xxhash import xxh3_64_intdigest

from sagkit.data.overlap.boilerplate import TokenBlock, without_boilerplate
from sagkit.data.overlap.token_hashes import stable_hash, token_hashes
from sagkit.data.schema.tables import release_pages, spilled, take_rows
from sagkit.data.texts import HASH_MULTIPLIER, Flags, Hashes, Indices, Texts, blocks_of, first_equal
from sagkit.languages.tokens import comparison_language

SIMILARITY = 0.95
MIN_SIMILARITY = 0.8
Similarity = Annotated[float, Field(ge=MIN_SIMILARITY, le=1)]

_NUM_HASHES = 96
_RECALL = 0.99
# Similar texts can put thousands of rows in one bucket. Comparing only the first few keeps the work linear.
_CANDIDATES_PER_BUCKET = 8
_CHARACTERS_PER_BLOCK = 2**20
_ROWS_PER_BLOCK = _PAIRS_PER_BLOCK = 16384


def _token_table(texts: Sequence[str], language: str | None) -> pa.Table:
    """Each text's token hashes, how many it has, and one hash of them all."""
    hashes, lengths = token_hashes(texts, language)
    edges = np.concatenate([[0], np.cumsum(lengths)])
    whole = np.array([xxh3_64_intdigest(hashes[start:end].data) for start, end in pairwise(edges.tolist())], np.uint64)
    return pa.table({"tokens": pa.LargeListArray.from_arrays(edges, hashes), "length": lengths, "hash": whole})


def _numbers(table: pa.Table, name: str) -> NDArray[Any]:
    """A copy of a column of numbers."""
    parts = []
    for chunk in table[name].chunks:
        parts.append(chunk.to_numpy().copy())
        release_pages()
    return np.concatenate(parts)


# Not datasketch: it takes over twice as long, before verifying any candidate (benchmarks/libraries.py).
def _signatures(block: TokenBlock) -> pa.Table:
    """Each text's MinHash values. They depend on that text alone, not on the others."""
    # The blank token marks both ends, so that even a text of one token has bigrams.
    edges = np.concatenate([[0], np.cumsum(block.lengths)])
    hashes = np.insert(block.tokens, edges, np.uint64(stable_hash("")))
    bigrams = (((hashes[:-1] * HASH_MULTIPLIER) ^ hashes[1:]) * HASH_MULTIPLIER >> np.uint64(32)).astype(np.uint32)
    starts, signatures = edges[:-1] + np.arange(len(block.lengths)), np.empty((len(edges) - 1, _NUM_HASHES), np.uint32)
    for number in range(_NUM_HASHES):
        factor = np.uint32(stable_hash(str(number)) >> 32 | 1)
        signatures[:, number] = np.minimum.reduceat(bigrams * factor, starts)
    return pa.table({"signature": pa.FixedSizeListArray.from_arrays(signatures.ravel(), _NUM_HASHES)})


class MinHashedTexts:
    """The tokens and MinHash signature of one text for each row, such as all the targets.

    Lexical tokens ignore case, spacing and the kind of quote mark. A language such as SQL is compared by its lexer.

    Args:
        texts: A text for each row.
        language: The language of the texts.
        rows: The rows that decide what is boilerplate. The default is all.
    """

    def __init__(self, texts: Sequence[str], language: str | None = None, rows: Indices | None = None) -> None:
        texts = Texts.of(texts)
        distinct, places = np.unique(texts.firsts, return_inverse=True)
        blocks = blocks_of(texts.at(distinct), _CHARACTERS_PER_BLOCK)
        self._tokens = spilled(_token_table(block, comparison_language(language)) for block in blocks)
        # Rows of one class have the same tokens, which are that row of `_tokens`.
        self.classes = first_equal(_numbers(self._tokens, "hash"))[places]
        self.lengths: Indices = _numbers(self._tokens, "length")
        self._whole = spilled(map(_signatures, self._blocks(np.ones(len(distinct), bool))))
        self.discount_boilerplate(np.arange(len(texts)) if rows is None else rows)

    def _blocks(self, is_wanted: Flags) -> Iterator[TokenBlock]:
        first = 0
        for chunk in self._tokens["tokens"].chunks:
            numbers, first = np.arange(first, first + len(chunk)), first + len(chunk)
            yield TokenBlock(numbers, self.lengths[numbers], chunk.flatten().to_numpy()).of_texts(is_wanted[numbers])
            release_pages()

    def discount_boilerplate(self, rows: Indices) -> None:
        """Find the boilerplate of these rows, in place of any that was found before."""
        is_wanted = np.bincount(self.classes[rows], minlength=len(self.lengths)) > 0
        self._own_lengths, self._own_places = self.lengths.copy(), np.arange(len(self.lengths))

        def remainders() -> Iterator[pa.Table]:
            count = len(self._whole)
            for block in without_boilerplate(lambda: self._blocks(is_wanted)):
                self._own_lengths[block.numbers] = block.lengths
                self._own_places[block.numbers] = np.arange(count, count := count + len(block.numbers))
                yield _signatures(block)

        self._signatures = pa.concat_tables([self._whole, spilled(chain([self._whole[:0]], remainders()))])
        self.has_boilerplate = len(self._signatures) > len(self._whole)
        # Whether boilerplate has decided any comparison. With fewer rows it may no longer be boilerplate.
        self.has_discounted = False

    def signatures(self, rows: Indices, *, whole: bool) -> NDArray[np.uint32]:
        """Shaped (rows, hashes). They are of the `whole` texts, or of what is left without boilerplate."""
        places = self.classes[rows] if whole else self._own_places[self.classes[rows]]
        values = take_rows(self._signatures, places)["signature"].combine_chunks().flatten()
        release_pages()
        return np.asarray(values.to_numpy(), np.uint32).reshape(len(rows), _NUM_HASHES)

    def _distances(self, classes: Indices, others: Indices, most: int) -> Indices:
        needed, places = np.unique(np.stack([classes, others]), return_inverse=True)
        hashes = take_rows(self._tokens.select(["tokens"]), needed)["tokens"].combine_chunks().flatten().to_numpy()
        release_pages()
        edges = [0, *np.cumsum(self.lengths[needed]).tolist()]
        tokens = [array("Q", hashes[start:end].tobytes()) for start, end in pairwise(edges)]
        texts, other_texts = (list(map(tokens.__getitem__, side)) for side in places.tolist())
        return cpdist(texts, other_texts, scorer=Indel.distance, score_cutoff=most).astype(np.int64)

    def are_near(self, rows: Indices, others: Indices, similarity: float) -> Flags:
        left, right = self.classes[rows], self.classes[others]
        lengths = self.lengths[left] + self.lengths[right]
        own_lengths = np.minimum(lengths, 2 * np.maximum(self._own_lengths[left], self._own_lengths[right]))
        allowed, own_allowed = (np.floor((1 - similarity) * tokens + 1e-9) for tokens in (lengths, own_lengths))
        distances = np.maximum(left != right, abs(self.lengths[left] - self.lengths[right]))
        undecided = np.flatnonzero((distances > 0) & (distances <= allowed))
        for first in range(0, len(undecided), _PAIRS_PER_BLOCK):
            pairs = undecided[first : first + _PAIRS_PER_BLOCK]
            distances[pairs] = self._distances(left[pairs], right[pairs], int(allowed[pairs].max()))
        self.has_discounted |= bool(np.any((own_allowed < distances) & (distances <= allowed)))
        near: Flags = distances <= own_allowed
        return near


def _band_width(similarity: float) -> int:
    """The most hashes in a band that still find `_RECALL` of the pairs at the threshold."""
    shared = 1 - 2 * (1 - similarity)  # A changed token spoils two bigrams.
    jaccard = shared / (2 - shared)
    widths = (width for width in range(1, 17) if math.pow(1 - jaccard**width, _NUM_HASHES // width) <= 1 - _RECALL)
    return max(widths)


def _band_keys(sides: Sequence[MinHashedTexts], rows: Indices, width: int) -> Iterator[pa.Table]:
    """Blocks of rows, with a column for each band. The signature of several texts together is the least of theirs."""
    bands = _NUM_HASHES // width
    # Whole texts with the same boilerplate crowd one bucket, so they are filed first by the rest alone.
    views = (False, True) if any(side.has_boilerplate for side in sides) else (False,)
    for first in range(0, len(rows), _ROWS_PER_BLOCK):
        block = rows[first : first + _ROWS_PER_BLOCK]
        keys = np.zeros((len(views), bands, len(block)), np.uint64)
        for view, whole in enumerate(views):
            signatures = np.minimum.reduce([side.signatures(block, whole=whole) for side in sides])
            for place in range(width):
                keys[view] = (keys[view] + signatures[:, place * bands : (place + 1) * bands].T) * HASH_MULTIPLIER
        yield pa.table({str(band): own for band, own in enumerate(keys.reshape(-1, len(block)))})


def _bucket_mates(keys: Hashes, buckets: Hashes, *, least: int, skip_crowds: bool) -> Iterator[tuple[Indices, Indices]]:
    """For each block of `keys`, the places of its keys, each with those of the first few `buckets` that equal it.

    A key that fewer than `least` of them equal may be left out.
    """
    # Most keys are alone, which a count by their high bits shows sooner than sorting does.
    bits = max(len(keys), len(buckets)).bit_length() + 1
    slots, bucket_slots = ((own >> np.uint64(64 - bits)).view(np.int64) for own in (keys, buckets))
    is_used = np.bincount(bucket_slots, minlength=2**bits) >= least
    order = np.flatnonzero(is_used[bucket_slots])
    order = order[np.argsort(buckets[order], kind="stable")]
    buckets = buckets[order]
    for first in range(0, len(keys), _ROWS_PER_BLOCK):
        block = first + np.flatnonzero(is_used[slots[first : first + _ROWS_PER_BLOCK]])
        block = block[np.argsort(keys[block])]  # In order, the lookups miss the cache less.
        starts, ends = (np.searchsorted(buckets, keys[block], edge) for edge in ("left", "right"))
        if skip_crowds:
            ends = np.where(ends - starts > _CANDIDATES_PER_BUCKET, starts, ends)
        places, offsets = np.nonzero(np.arange(_CANDIDATES_PER_BUCKET) < (ends - starts)[:, None])
        yield block[places], order[starts[places] + offsets]


def class_ids(sides: Sequence[MinHashedTexts], rows: Indices) -> Indices:
    """A number for each row, equal where all sides have the same tokens."""
    classes = np.zeros(len(rows), np.int64)
    for side in sides:
        classes = classes * len(side.lengths) + side.classes[rows]
    return classes


def representatives(sides: Sequence[MinHashedTexts], rows: Indices) -> Indices:
    """The first row of each class."""
    return np.sort(rows[np.unique(class_ids(sides, rows), return_index=True)[1]])


def near_pairs(
    sides: Sequence[MinHashedTexts], rows: Indices, others: Indices, similarity: float, *, earlier: bool = False
) -> Iterator[tuple[Indices, Indices]]:
    """Yield blocks of `rows`, in order, paired with the `others` that they are near on every side.

    With `earlier`, only earlier others count. What is found for a row does not depend on the rest of `rows`.
    """
    if not (len(rows) and len(others)):
        return
    width, count = _band_width(similarity), len(sides[0].classes)
    keys = spilled(_band_keys(sides, rows, width))
    buckets = keys if others is rows else spilled(_band_keys(sides, others, width))
    edges, least = [0], 2 if earlier and others is rows else 1

    def candidates() -> Iterator[pa.Table]:
        """One band at a time, so that only its keys are in memory."""
        for band, name in enumerate(keys.column_names):
            # In a band of whole texts, a crowd shares only its boilerplate.
            sought, filed, is_whole = _numbers(keys, name), _numbers(buckets, name), band >= _NUM_HASHES // width
            for places, other_places in _bucket_mates(sought, filed, least=least, skip_crowds=is_whole):
                left, right = rows[places], others[other_places]
                pairs = (left * count + right)[right < left if earlier else slice(None)]
                edges.append(edges[-1] + len(pairs))
                yield pa.table({"pair": pairs})

    column = spilled(candidates())["pair"]
    spans, blocks = list(pairwise(edges)), math.ceil(len(rows) / _ROWS_PER_BLOCK)
    for block in range(blocks):
        found = np.concatenate([column[start:end].to_numpy() for start, end in spans[block::blocks]])
        left, right = np.divmod(np.unique(found), count)
        release_pages()
        for side in sides:
            near = side.are_near(left, right, similarity)
            left, right = left[near], right[near]
        yield left, right
