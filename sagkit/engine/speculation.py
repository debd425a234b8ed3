"""Speculative tokens by prompt lookup: find a row's last n-gram in earlier text, and propose what followed it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sagkit.models.batches import padded

Rows = Sequence[Sequence[int]]
NGRAM = 8
_BEFORE, _AFTER = -1, -2


def lookup_text(inputs: Rows, hints: Rows, starts: Sequence[int], prefixes: Rows, room: int) -> Tensor:
    """Build the text to search: each row's hint, input and start token, then its prefix padded to `room`."""
    opening = torch.tensor([[*[_BEFORE] * (NGRAM - 1), start] for start in starts])
    hinted = padded(hints, _AFTER, width=max(1, *map(len, hints)))
    parts = [opening, hinted, padded(inputs, _AFTER), opening, padded(prefixes, _AFTER, width=room)]
    return torch.cat(parts, 1).int()


def speculate(text: Tensor, last: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return each row's token at `last` followed by `count` speculative tokens, and the length of the match."""
    device, places = text.device, text.shape[1] - NGRAM + 1
    back = torch.arange(1 - NGRAM, 1, device=device)
    written = text.gather(1, last[:, None] + back)  # (rows, NGRAM)
    same = text.unfold(1, places, 1) == written[..., None]  # (rows, NGRAM, places)
    # Each token counts for more than all before it, so the longest match wins. After a changed token, so does the
    # place where the text before it matches. Ties go to the earliest place.
    scores = torch.exp2(back - 1.0) @ same.float()
    ends = torch.arange(NGRAM - 1, text.shape[1], device=device)
    best, place = scores.masked_fill_(ends >= last[:, None], -1).max(1)
    found = place[:, None] + NGRAM - 1
    # A match just behind `last` is a repetition loop, which is assumed to continue.
    proposed = text.gather(1, found + 1 + torch.arange(count, device=device) % (last[:, None] - found))
    matched = -torch.log2(1 - best) * (proposed[:, 0] >= 0)
    return torch.cat([written[:, -1:], proposed], 1).clamp_(min=0).long(), matched.long()
