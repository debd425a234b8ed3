"""Benchmark GPU training and generation on untrained models of CodeT5+ 220M's size. Nothing is downloaded.

    python benchmarks/gpu_speed.py               # synthetic rows, short and long
    python benchmarks/gpu_speed.py --from DIR    # CoNaLa and Hearthstone, from DIR/conala and DIR/hearthstone
    python benchmarks/gpu_speed.py --size tiny --share 0.05    # the same code, small enough for a CPU

It runs the comparisons of training.py, trains the model on so that its drafts end, and runs those of drafting.py
or decoder_only.py, but for llama.cpp. Training a decoder-only model is compared only where trl is installed.
It computes in bf16 where the hardware has it. CUDA graphs are on, unless SAGKIT_CUDA_GRAPHS is 0.
"""

import math
import time
from importlib.util import find_spec
from pathlib import Path

import decoder_only
import drafting
import torch
import training
from datasets import Dataset, DatasetDict
from measuring import arguments, real_data, timed

import sagkit
from sagkit.data.splits import sample, with_validation
from sagkit.trainers.setup.settings import RunSettings

BATCH, COMPARED_STEPS, STEPS = 16, 200, 1300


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
        decoder_only.one_row(generator, rows[: math.ceil(8 * share)])
        decoder_only.greedy(generator, rows, sizes)
        decoder_only.samples(generator, rows[::8], [math.ceil(size / 8) for size in sizes])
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
