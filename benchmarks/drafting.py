"""Drafting against `model.generate`, on the same weights and rows in one process.

    python benchmarks/drafting.py runs/conala

The rows are a seeded sample of the run's training split, with their retrieved drafts: the work of one
snapshot. `generate` gets its rows sorted by length and is tried at several batch sizes. A machine's speed drifts,
so each try is set against the mean of sagkit's runs just before and after it. The lowest ratio counts.
"""

import argparse
import time
from collections.abc import Callable

import torch

import sagkit
from sagkit.data.splits import sample
from sagkit.models.batches import encoder_inputs

TARGET = 4


def with_generate(generator: sagkit.Generator, inputs: list[list[int]], batch_size: int) -> list[str]:
    order = sorted(range(len(inputs)), key=lambda index: len(inputs[index]))
    texts = {}
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        tensors = encoder_inputs([inputs[index] for index in batch], generator.tokenizer.pad, generator.model.device)
        with torch.inference_mode():
            outputs = generator.model.generate(**tensors).tolist()
        texts.update(zip(batch, map(generator.tokenizer.decode, outputs), strict=True))
    return [texts[index] for index in range(len(inputs))]


def timed(work: Callable[[], list[str]]) -> tuple[float, list[str]]:
    start = time.perf_counter()
    texts = work()
    return time.perf_counter() - start, texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--rows", type=int, default=512)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[8, 16, 32, 64])
    arguments = parser.parse_args()

    run = sagkit.load_run(arguments.run)
    generator, rows = run.generator, sample(sagkit.Rag()(run.data)["train"], arguments.rows, 0)
    inputs = [joined.ids for joined in generator.inputs(rows)]
    with_generate(generator, inputs[:4], 4)
    generator.generate(rows.select(range(4)))

    def with_sagkit() -> list[str]:
        return [output.text for output in generator.generate(rows)]

    print(f"{len(rows)} rows on {generator.model.device} with {torch.get_num_threads()} threads")
    before, drafts = timed(with_sagkit)
    ratios = []
    for size in arguments.batch_sizes:
        seconds, texts = timed(lambda size=size: with_generate(generator, inputs, size))
        after, _ = timed(with_sagkit)
        ours, before = (before + after) / 2, after
        ratios.append(seconds / ours)
        same = sum(text == draft for text, draft in zip(texts, drafts, strict=True))
        print(
            f"generate, batch {size:<4} {seconds:6.1f} s   sagkit {ours:5.1f} s   {ratios[-1]:.2f} times   "
            f"{same} of {len(rows)} outputs identical",
            flush=True,
        )
    ratio = min(ratios)
    print(f"{ratio:.2f} times generate at its best; the target of {TARGET} is {'met' if ratio >= TARGET else 'missed'}")


if __name__ == "__main__":
    main()
