"""Benchmark a decoder-only run on a CPU against other engines at their best settings, with pass@1 beside each time.

    python benchmarks/speed.py runs/cpp-python
    python benchmarks/speed.py runs/cpp-python --tune --rows 48

The lines are greedy drafting, 8 samples a row, training, and verified rows from sources to a dataset. The rows are the
run's test rows. speed.toml has each peer's settings, with the best first. `--tune` tries them all on validation
rows. A peer that is too slow for all the rows gets a share, and is set against sagkit's time on that same share.

`llama-server`, `llama-quantize` and `optimum-cli` must be on the PATH. Build llama.cpp on the machine itself, since a
packaged build may use no AVX. The other peers come with `pip install ".[benchmarks]"`.
"""

import copy
import json
import math
import os
import time
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import training
from datasets import Dataset, DatasetDict
from drafting import Rows
from llama_server import served
from measuring import arguments, print_profile, print_torch_profile, timed, verdict
from peers import PEERS, Engine, EngineDrafter

import sagkit
from sagkit.data.schema.record import record_of
from sagkit.data.splits import sample
from sagkit.engine.linear import frozen
from sagkit.execution.dataset_verifier import DatasetVerifier
from sagkit.generators.drafter import Sampling
from sagkit.generators.loading import open_generator
from sagkit.models.device import compute_dtype
from sagkit.trainers.setup.settings import RunSettings

SETTINGS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
SAMPLINGS = {"greedy": Sampling(), "samples": Sampling.asked(candidates=8)}
STEPS, BATCH, LONGEST_EXAMPLE, BUDGET, WARM_UP_ROWS = 50, 8, 400, 8, 4


def matrix_rate(dtype: torch.dtype) -> float:
    """Return the operations a second of the machine's best large matrix product."""
    rates = []
    for tokens, inputs, outputs in ((512, 1536, 576), (1024, 4096, 1024)):
        with torch.no_grad():
            product = partial(
                frozen(dtype, torch.nn.Linear(inputs, outputs, bias=False)),
                torch.randn(tokens, inputs).to(torch.float32 if dtype == torch.int8 else dtype),
            )
            rates += [2 * tokens * inputs * outputs / timed(product)[0] for _ in range(30)]
    return max(rates)


def print_distance(model: Any, dtype: torch.dtype, tokens: int, predicted: int, seconds: float) -> None:
    """Print how near the matrix rate the linear layers came on `tokens`, and the output layer on `predicted`."""
    layers = sum(weight.numel() for weight in model.base_model.layers.parameters() if weight.ndim == 2)
    rate, best = 2 * (layers * tokens + model.lm_head.weight.numel() * predicted) / seconds, matrix_rate(dtype)
    print(f"  {rate / 1e9:,.0f} G operations a second, {rate / best:.0%} of the {best / 1e9:,.0f} measured in {dtype}")


@contextmanager
def checking_time() -> Iterator[list[float]]:
    """Collect the seconds that verification takes within the block."""
    seconds, check = [], DatasetVerifier._cached

    def counted(*given: Any) -> Any:
        own, result = timed(check, *given)
        seconds.append(own)
        return result

    DatasetVerifier._cached = counted
    try:
        yield seconds
    finally:
        DatasetVerifier._cached = check


class Drafted(NamedTuple):
    seconds: float
    texts: list[str]


@dataclass
class Benchmark:
    run: sagkit.Run
    folder: Path
    results: Path

    def __post_init__(self) -> None:
        record = record_of(self.run.data)
        self.languages = record["source_language"], record["target_language"]
        self.warm_up_rows = self.run.data["validation"].select(range(WARM_UP_ROWS)).to_list()
        self.generators = {name: open_generator(self.run.folder.generator, name) for name in ("int8", "auto", "fp32")}
        for generator in self.generators.values():
            generator.model.eval()

    def report(self, **figures: Any) -> None:
        rounded = {key: round(value, 3) if isinstance(value, float) else value for key, value in figures.items()}
        print("  " + ", ".join(f"{key} {value}" for key, value in rounded.items() if key != "line"), flush=True)
        with self.results.open("a") as file:
            print(json.dumps(rounded), file=file)

    def ours(self, precision: str) -> Engine:
        generate = self.generators[precision].generate
        return lambda rows, sampling: [own.text for own in generate(rows, **sampling.model_dump())]

    def peer(self, name: str, settings: dict[str, Any]) -> Any:
        return PEERS[name](self.generators["auto" if name == "generate" else "fp32"], self.folder, **settings)

    def drafted(self, line: str, name: str, engine: Engine, rows: Rows) -> Drafted:
        sampling = SAMPLINGS[line]
        engine(self.warm_up_rows[: math.ceil(WARM_UP_ROWS / sampling.candidates)], sampling)
        seconds, texts = timed(engine, rows, sampling)
        by_row = [texts[at : at + sampling.candidates] for at in range(0, len(texts), sampling.candidates)]
        options = {"language": self.languages[1], "execute": sagkit.Execution(timeout=3)}
        scores = sagkit.score(by_row, None, tests=[row["tests"] for row in rows], **options)
        tokens = sum(map(len, self.generators["int8"].labels(texts)))
        self.report(
            line=line,
            engine=name,
            rows=len(rows),
            threads=torch.get_num_threads(),
            seconds=seconds,
            tokens=tokens,
            **{"pass@1": scores["pass@1"]},
        )
        return Drafted(seconds, texts)

    def drafting(self, line: str, every_row: Rows) -> None:
        ours, own, ratios = partial(self.drafted, line, "sagkit int8", self.ours("int8")), {}, {}
        for name, peer in SETTINGS[line].items():
            rows = every_row[:: peer.get("every", 1)]
            own[len(rows)] = own.get(len(rows)) or ours(rows)
            for settings in peer["settings"][: peer.get("best_of", 1)]:
                with self.peer(name, settings) as engine:
                    ratio = self.drafted(line, name, engine, rows).seconds / own[len(rows)].seconds
                ratios[name] = min(ratio, ratios.get(name, ratio))
        for precision in ("auto", "fp32") if line == "greedy" else ():
            self.drafted(line, f"sagkit {self.generators[precision].dtype}", self.ours(precision), every_row)
        self.report(line=line, **{f"times {name}": ratio for name, ratio in ratios.items()})
        if "generate" in ratios:
            print(f"  Against generate: {verdict(ratios.pop('generate'), 5)}")
        print(f"  Against the fastest engine: {verdict(min(ratios.values()), 2)}")
        generator, (seconds, texts) = self.generators["int8"], own[len(every_row)]
        read, written = (
            sum(len(prompt.ids) for prompt in generator.inputs(every_row)),
            sum(map(len, generator.labels(texts))),
        )
        print_distance(generator.model, generator.dtype, read + written, written, seconds)
        print_profile(self.ours("int8"), every_row[:: SAMPLINGS[line].candidates], SAMPLINGS[line])

    def tune(self, line: str, every_row: Rows) -> None:
        for name, peer in SETTINGS[line].items():
            for settings in peer["settings"]:
                with self.peer(name, settings) as engine:
                    self.drafted(line, f"{name} {settings}", engine, every_row[:: SAMPLINGS[line].candidates])

    def training(self, steps: int) -> None:
        """Train every weight of the model that the run started from, for one epoch, on short enough rows to pack."""
        data = self.run.data
        start = sagkit.load_generator(self.run.record.settings["model"]["name"], data["train"])
        examples = [own for own in start.examples(data["train"].shuffle(0))[0] if own.length <= LONGEST_EXAMPLE]
        examples, validation = examples[: steps * BATCH], sample(data["validation"], 64, 0)
        settings = RunSettings.checked({"generator": {"epochs": 1, "batch_size": BATCH, "learning_rate": 2e-4}})
        sides: dict[str, Callable[..., int]] = {"sagkit": training.with_sagkit}
        sides |= {f"SFTTrainer {way}": partial(training.with_peer, way) for way in training.BATCHING["SFTTrainer"]}
        seconds = {}
        for name, work in sides.items():
            work(copy.deepcopy(start), examples[:BATCH], settings)
            seconds[name], taken = timed(work, generator := copy.deepcopy(start), examples, settings)
            loss = training.loss_on(validation, generator)
            self.report(line="training", engine=name, rows=len(examples), steps=taken, seconds=seconds[name], loss=loss)
        for name in list(sides)[1:]:
            print(f"  Against {name}: {verdict(seconds[name] / seconds['sagkit'], 1.5)}")
        tokens, labels = sum(own.length for own in examples), sum(len(own.labels) for own in examples)
        # The backward pass has two products for each one of the forward pass.
        print_distance(
            start.model, compute_dtype("auto", start.model.device), 3 * tokens, 3 * labels, seconds["sagkit"]
        )
        print_torch_profile(training.with_sagkit, start, examples[: 3 * BATCH], settings)

    def _made(self, rows: Rows, **drafter: Any) -> Dataset:
        """Make a dataset from the sources alone. With no tests, each draft is checked against its running source."""
        sources = DatasetDict(train=Dataset.from_list([{"source": row["source"]} for row in rows]))
        data = sagkit.load_data(sources, language=":".join(self.languages))
        # sagkit keeps what each source did on its inputs, so every side starts with an empty cache.
        with TemporaryDirectory() as name, patch.dict(os.environ, SAGKIT_CACHE=name):
            made = sagkit.Pipeline([sagkit.Sag(**drafter, budget=BUDGET), sagkit.Verify(), sagkit.Accept()])(data)
            sagkit.save_data(made, Path(name, "made"))
        return made["train"]

    def verified(self, name: str, rows: Rows, **drafter: Any) -> float:
        """Return the verified rows an hour."""
        with checking_time() as checks:
            seconds, made = timed(partial(self._made, rows, **drafter))
        figures = {"sources": len(rows), "verified": len(made), "seconds": seconds, "verifying": sum(checks)}
        self.report(line="dataset", engine=name, **figures, hourly=round(3600 * len(made) / seconds))
        return 3600 * len(made) / seconds

    @contextmanager
    def drafter(self, name: str, settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield `Sag`'s settings for a peer."""
        if name != "llama.cpp":
            with self.peer(name, settings) as engine:
                engine(self.warm_up_rows, Sampling())
                yield {"model": EngineDrafter(engine)}
            return
        generator, slots, flags = self.generators["fp32"], settings["slots"], settings["flags"].split()
        with served(generator, slots, *flags, quantization="Q8_0", folder=self.folder) as url:
            limits = {"concurrency": slots, "max_tokens": generator.max_output_tokens}
            yield {"server": sagkit.Server(url=url, system="", **limits)}

    def dataset(self, sources: Rows) -> None:
        self._made(self.warm_up_rows, model=self.generators["int8"])
        ratios = {}
        for name, peer in SETTINGS["dataset"].items():
            rows = sources[:: peer.get("every", 1)]
            ours = self.verified("sagkit int8", rows, model=self.generators["int8"])
            with self.drafter(name, peer["settings"][0]) as drafter:
                ratios[name] = ours / self.verified(name, rows, **drafter)
        self.report(line="dataset", **{f"times {name}": ratio for name, ratio in ratios.items()})
        print(f"  Against the fastest: {verdict(min(ratios.values()), 2)}")


def main() -> None:
    lines: Sequence[str] = *SAMPLINGS, "training", "dataset"
    parser = arguments(__doc__)
    parser.add_argument("run")
    parser.add_argument("--only", nargs="+", choices=lines, default=lines, metavar="LINE")
    parser.add_argument("--rows", type=int, help="the default is all of them")
    parser.add_argument(
        "--sampled-rows", type=int, default=200, help="how many of them the samples and the dataset take"
    )
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--converted", type=Path, help="a folder that keeps this run's converted models")
    parser.add_argument("-o", "--output", type=Path, default=Path("speed.jsonl"), help="each result is added to it")
    given, start = parser.parse_args(), time.monotonic()

    run = sagkit.load_run(given.run)
    rows = sample(run.data["validation" if given.tune else "test"], given.rows, 0).shuffle(0).to_list()
    with TemporaryDirectory() as scratch:
        (folder := given.converted or Path(scratch)).mkdir(exist_ok=True)
        benchmark = Benchmark(run, folder, given.output)
        draft, fewer = benchmark.tune if given.tune else benchmark.drafting, rows[: given.sampled_rows]
        work = {"greedy": partial(draft, "greedy", rows), "samples": partial(draft, "samples", fewer)}
        if not given.tune:
            work["training"] = partial(benchmark.training, given.steps)
            work["dataset"] = partial(benchmark.dataset, fewer)
        for line in filter(work.__contains__, given.only):
            print(f"{line}, on {torch.get_num_threads()} threads, after {time.monotonic() - start:.0f} s", flush=True)
            work[line]()


if __name__ == "__main__":
    main()
