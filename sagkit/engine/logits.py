"""The greedy token and the cross-entropy of logits, (tokens, vocabulary). On a CPU, kernels take a large vocabulary."""

from typing import Any

import torch
from torch import Tensor, nn

from sagkit.engine.forward import uses_kernels

# With a smaller vocabulary, a kernel saves less time than it takes to import numba.
_LEAST_KERNEL_VOCABULARY = 2**14


def suits_kernels(logits: Tensor) -> bool:
    size, is_readable = logits.shape[1], logits.stride(1) == 1 and logits.dtype in (torch.float32, torch.bfloat16)
    return size >= _LEAST_KERNEL_VOCABULARY and is_readable and uses_kernels(logits.device, size)


def likeliest(logits: Tensor) -> Tensor:
    if not suits_kernels(logits):
        return logits.max(-1).indices
    from sagkit.engine.token_kernels import argmax

    argmax(logits, tokens := torch.empty(len(logits), dtype=torch.long))
    return tokens


class _CrossEntropy(torch.autograd.Function):
    """Finds the gradient with the loss, where torch would make four fp32 copies of the logits."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        from sagkit.engine.token_kernels import cross_entropy

        losses, gradient = torch.empty(len(logits)), torch.empty(logits.shape, dtype=logits.dtype)
        cross_entropy(logits.detach(), labels, losses, gradient)
        ctx.save_for_backward(gradient)
        return losses.sum()

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None]:
        [gradient] = ctx.saved_tensors
        return gradient if scale == 1 else gradient * scale, None


def summed_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the fp32 sum of the losses of the tokens whose label is not `IGNORE_INDEX`."""
    if not suits_kernels(logits):
        return nn.functional.cross_entropy(logits.float(), labels, reduction="sum")
    if int(labels.max()) >= logits.shape[1]:
        raise IndexError(f"The label {int(labels.max())} is outside the vocabulary.")
    loss: Tensor = _CrossEntropy.apply(logits, labels)  # type: ignore[no-untyped-call]
    return loss
