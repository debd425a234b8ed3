"""The generator's validation loss."""

from collections.abc import Sequence

from sagkit.core.processes import sharded
from sagkit.engine.encoder import batch_tokens
from sagkit.engine.forward import ForwardConfig
from sagkit.generators.base import Generator
from sagkit.models.batches import Example, run_in_batches
from sagkit.models.device import autocast, compute_dtype, inference


def mean_loss(generator: Generator, examples: Sequence[Example]) -> float:
    """Return the mean cross-entropy per label token, without dropout. Under a launcher, call it in every process."""
    model, device = generator.model, generator.model.device
    config = ForwardConfig(compute_dtype(generator.precision, device))

    def losses(share: Sequence[Example]) -> list[float]:
        def work(numbers: list[int]) -> list[float]:
            tensors = generator.tensors([share[at] for at in numbers])
            loss = float(generator.loss(config, *(tensor.to(device) for tensor in tensors)))
            return [loss / len(numbers)] * len(numbers)

        with inference(model), autocast(device, config.dtype):
            return run_in_batches("validating", work, [example.length for example in share], batch_tokens(model))

    return sum(sharded(losses, examples)) / sum(len(example.labels) for example in examples)
