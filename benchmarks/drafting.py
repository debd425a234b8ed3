"""Benchmark generation against `model.generate` and CTranslate2, on the same weights and rows in one process.

    python benchmarks/drafting.py runs/conala

The rows are a seeded sample of the run's training split, with their retrieved drafts: the work of one snapshot.
Every side goes from text to text. The peers get their rows sorted by length, and are tried at several batch sizes.
A machine's speed drifts, so each try is set against the mean of sagkit's runs just before and after it. The lowest
ratio counts. CTranslate2 is a peer on the CPU, and comes with `pip install ".[benchmarks]"`.
"""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from measuring import arguments, timed, verdict

import sagkit
from sagkit.data.schema.rows import Row
from sagkit.data.splits import sample
from sagkit.models.device import attention_kernels, compute_dtype

Rows = Sequence[Row]


def with_sagkit(generator: sagkit.Generator, rows: Rows, **options: Any) -> list[str]:
    return [output.text for output in generator.generate(rows, beams=1, **options)]


@attention_kernels()  # The baseline gets the same attention kernels as sagkit.
def with_generate(generator: sagkit.Generator, model: Any, rows: Rows, batch_size: int, **options: Any) -> list[str]:
    inputs = [joined.ids for joined in generator.inputs(rows)]
    order, texts = sorted(range(len(inputs)), key=lambda index: len(inputs[index])), {}
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        side = "right" if model.config.is_encoder_decoder else "left"
        ids = {"input_ids": [inputs[index] for index in batch]}
        tensors = generator.tokenizer.pretrained.pad(ids, padding_side=side, return_tensors="pt").to(model.device)
        with torch.inference_mode():
            outputs = model.generate(**tensors, num_beams=1, **options)
        written = outputs if model.config.is_encoder_decoder else outputs[:, tensors["input_ids"].shape[1] :]
        for index, samples in zip(batch, written.unflatten(0, (len(batch), -1)).tolist(), strict=True):
            texts[index] = generator.tokenizer.decode_all(samples)
    return [text for index in range(len(inputs)) for text in texts[index]]


def with_ctranslate2(generator: sagkit.Generator, rows: Rows, batch_size: int) -> list[str]:
    """Time the conversion too: the weights change every epoch, so each snapshot would have to repeat it."""
    import ctranslate2

    start, pieces = time.perf_counter(), generator.tokenizer.pretrained
    with TemporaryDirectory() as name:
        generator.save(Path(name, "saved"))
        converted = ctranslate2.converters.TransformersConverter(f"{name}/saved").convert(f"{name}/converted")
        translator = ctranslate2.Translator(converted, compute_type="float32", intra_threads=torch.get_num_threads())
    print(f"  converting took {time.perf_counter() - start:.1f} s")
    inputs = [pieces.convert_ids_to_tokens(joined.ids) for joined in generator.inputs(rows)]
    limits = {"max_input_length": 0, "min_decoding_length": 0, "max_decoding_length": generator.max_output_tokens}
    results = translator.translate_batch(inputs, beam_size=1, max_batch_size=batch_size, **limits)
    return generator.tokenizer.decode_all([pieces.convert_tokens_to_ids(result.hypotheses[0]) for result in results])


def against(name: str, peer: Callable[[int], list[str]], sizes: Sequence[int], ours: Callable[[], list[str]]) -> float:
    (before, drafts), ratios = timed(ours), []
    for size in sizes:
        seconds, texts = timed(peer, size)
        after, _ = timed(ours)
        own, before = (before + after) / 2, after
        ratios.append(seconds / own)
        same = sum(map(str.__eq__, texts, drafts))
        print(
            f"  {name}, batch {size:<5} {seconds:6.2f} s   sagkit {own:6.2f} s   {ratios[-1]:5.2f} times   "
            f"{same} of {len(drafts)} outputs identical",
            flush=True,
        )
    return min(ratios)


def warm_peer(generator: sagkit.Generator, rows: Rows) -> Any:
    """A plain copy of the model, in the generator's precision."""
    model = copy.deepcopy(generator.model).to(compute_dtype(generator.precision, generator.model.device)).eval()
    with_generate(generator, model, rows[:4], 4)
    return model


def compare(generator: sagkit.Generator, rows: Rows, sizes: Mapping[str, list[int]]) -> None:
    device, ours, model = generator.model.device, partial(with_sagkit, generator, rows), warm_peer(generator, rows)
    tokens = sum(map(len, generator.labels(ours()))) / len(rows)
    print(f"Drafting {len(rows):,} rows of {tokens:.0f} tokens on {device} in {model.dtype}")
    peers = {
        "generate": (partial(with_generate, generator, model, rows), 5),
        "CTranslate2": (partial(with_ctranslate2, generator, rows), 1),
    }
    for name, (peer, target) in peers.items():
        if sizes.get(name):
            print(f"  Against {name} at its best: {verdict(against(name, peer, sizes[name], ours), target)}")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("run")
    parser.add_argument("--rows", type=int, default=256)
    parser.add_argument("--generate", type=int, nargs="*", default=[8, 16, 32], metavar="BATCH")
    parser.add_argument("--ctranslate2", type=int, nargs="*", default=[32, 128], metavar="BATCH")
    given = parser.parse_args()

    run = sagkit.load_run(given.run)
    rows = sample(sagkit.Rag()(run.data)["train"], given.rows, 0).to_list()
    compare(run.generator, rows, {"generate": given.generate, "CTranslate2": given.ctranslate2})


if __name__ == "__main__":
    main()
