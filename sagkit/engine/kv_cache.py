"""The decoder's self-attention KV cache. Each row is written at its own position, in place."""

import torch
from torch import Tensor

KeysAndValues = tuple[Tensor, Tensor]


def cache_dtype(dtype: torch.dtype) -> torch.dtype:
    """Return what the CPU kernels keep keys and values in, when the linear layers are in `dtype`."""
    return torch.bfloat16 if dtype == torch.int8 else dtype


class KVCache:
    """One step's view of `storage`: it writes at `positions`, (rows, span), and reads the first `length` keys.

    `slots` gives each row's place in `storage`, if they differ. Only a decoder-only model on a CPU can use them.
    """

    def __init__(self, storage: Tensor, positions: Tensor, length: int, slots: Tensor | None = None) -> None:
        self.layers = storage.unbind()  # Each is (2, rows, heads, keys, head width).
        self.rows = (torch.arange(len(positions), device=positions.device) if slots is None else slots)[:, None]
        self.positions, self.length = positions, length

    def update(self, layer: int, keys: Tensor, values: Tensor) -> KeysAndValues:
        """Store a layer's new keys and values, and return all that its queries attend to."""
        return self.update_at(layer, (self.rows, self.positions), keys.transpose(1, 2), values.transpose(1, 2))

    def update_at(self, layer: int, places: tuple[Tensor, Tensor], keys: Tensor, values: Tensor) -> KeysAndValues:
        """Like `update`, for tokens at any rows and positions. `keys` and `values` end in (heads, head width)."""
        (rows, positions), (all_keys, all_values) = places, self.layers[layer]
        all_keys[rows, :, positions], all_values[rows, :, positions] = keys, values
        return all_keys[:, :, : self.length], all_values[:, :, : self.length]
