"""Benchmark GPU training and generation on untrained models of CodeT5+ 220M's size. Nothing is downloaded.

    python benchmarks/gpu_speed.py               # synthetic rows, short and long
    python benchmarks/gpu_speed.py --from DIR    # CoNaLa and Hearthstone, from DIR/conala and DIR/hearthstone
    python benchmarks/gpu_speed.py --size tiny --share 0.05    # the same code, small enough for a CPU

It runs the comparisons of training.py, trains the model on so that its drafts end, and compares its drafts with
`generate`'s by the method of drafting.py. Training a decoder-only model is compared only where trl is installed.
It computes in bf16 where the hardware has it. CUDA graphs are on, unless SAGKIT_CUDA_GRAPHS is 0.
"""

import math
import time
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import drafting
import torch
import training
from datasets import Dataset, DatasetDict
from drafting import Rows, against, warm_peer, with_generate, with_sagkit
from measuring import arguments, real_data, timed, verdict

import sagkit
from sagkit.data.splits import sample, with_validation
from sagkit.trainers.setup.settings import RunSettings

BATCH, COMPARED_STEPS, STEPS = 16, 200, 1300
SAMPLES, TEMPERATURE = 8, 0.8


def greedy(generator: sagkit.Generator, rows: Rows, sizes: Sequence[int]) -> None:
    ours, peer = partial(with_sagkit, generator, rows), partial(with_generate, generator, warm_peer(generator, rows))
    print(f"Drafting {len(rows)} rows of {sum(map(len, generator.labels(ours()))) / len(rows):.0f} tokens")
    print(f"  Against generate at its best: {verdict(against('generate', partial(peer, rows), sizes, ours), 4)}")


def samples(generator: sagkit.Generator, rows: Rows, sizes: Sequence[int]) -> None:
    print(f"{SAMPLES} samples of each of {len(rows)} rows. The sides draw different random numbers")
    torch.manual_seed(0)
    options = {"do_sample": True, "temperature": TEMPERATURE, "top_k": 0, "num_return_sequences": SAMPLES}
    peer = partial(with_generate, generator, warm_peer(generator, rows), rows, **options)
    ours = partial(with_sagkit, generator, rows, temperature=TEMPERATURE, candidates=SAMPLES)
    print(f"  Against generate at its best: {verdict(against('generate', peer, sizes, ours), 4)}")


def one_row(generator: sagkit.Generator, rows: Rows) -> None:
    def ours() -> list[str]:
        return [text for row in rows for text in with_sagkit(generator, [row])]

    print(f"{len(rows)} rows, one at a time")
    peer = partial(with_generate, generator, warm_peer(generator, rows), rows)
    with_sagkit(generator, rows[:1])
    print(f"  Against generate: {verdict(against('generate', peer, [1], ours), 1)}")


def joined(rows: Dataset, count: int) -> Dataset:
    """Concatenate every `count` rows into one longer row."""
    parts = rows.select_columns(["source", "target"]).iter(count)
    return Dataset.from_list([{side: "\n".join(texts) for side, texts in part.items()} for part in parts])


def datasets_of(folder: Path | None) -> dict[str, DatasetDict]:
    if folder:
        return {name: with_validation(real_data(name, folder)) for name in ("conala", "hearthstone")}
    short = sagkit.load_data("demo")
    return {"short": short, "long": sagkit.load_data(DatasetDict({s: joined(rows, 4) for s, rows in short.items()}))}


def settings_for(steps: float, rows: int, learning_rate: float) -> RunSettings:
    stage = {"epochs": math.ceil(steps * BATCH / rows), "batch_size": BATCH, "learning_rate": learning_rate}
    return RunSettings.checked({"precision": "auto", "generator": {**stage, "warmup": 0.1}})


def measure(data: DatasetDict, architecture: str, size: str, share: float) -> None:
    train = sample(data["train"], math.ceil(share * len(data["train"])), 0)
    generator = sagkit.load_generator("scratch", train, architecture=architecture, size=size, precision="auto")
    is_causal, rate = architecture == "llama", 2e-4
    if not is_causal or find_spec("trl"):
        training.compare(generator, train, data["validation"], settings_for(share * COMPARED_STEPS, len(train), rate))

    settings, rows = settings_for(share * STEPS, len(train), rate), train.to_list()
    examples, loop = generator.examples(train)[0], training.loop_of(generator, len(train), settings)
    seconds = 0.0
    for _ in loop:
        seconds += timed(loop.train, examples)[0]
    print(f"sagkit trains on {settings.generator.epochs * len(examples) / seconds:.1f} rows a second")
    del loop
    sizes = [math.ceil(len(rows) / parts) for parts in (1, 2, 4)]
    if is_causal:
        generator.model.eval()
        one_row(generator, rows[: math.ceil(8 * share)])
        greedy(generator, rows, sizes)
        samples(generator, rows[::8], [math.ceil(size / 8) for size in sizes])
    else:
        drafting.compare(generator, rows, {"generate": sizes})


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--size", default="base", help="of the scratch model")
    parser.add_argument("--share", type=float, default=1.0, help="of the rows and steps")
    parser.add_argument("--data", choices=["short", "long", "conala", "hearthstone"], help="only this one")
    parser.add_argument("--architectures", nargs="+", default=["mbart", "llama"])
    given, start = parser.parse_args(), time.monotonic()
    if torch.cuda.is_available():
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    elif given.size == "base":
        parser.error("there is no GPU here. To try the code on a CPU, add --size tiny --share 0.05.")
    for name, data in datasets_of(given.folder).items():
        for architecture in given.architectures if given.data in (None, name) else ():
            print(f"\n{name}, {architecture}")
            measure(sagkit.Rag()(data), architecture, given.size, given.share)
    print(f"\n{(time.monotonic() - start) / 60:.1f} minutes in all")


if __name__ == "__main__":
    main()
