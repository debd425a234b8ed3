"""Benchmark training against `Seq2SeqTrainer`, or trl's `SFTTrainer` for a decoder-only model.

    python benchmarks/training.py conala --rows 480
    python benchmarks/training.py cpp-python --model HuggingFaceTB/SmolLM2-135M --rows 128 --batch-size 8

The rows are a seeded sample of the training split, with their retrieved drafts, and are tokenized beforehand.
Both sides have the same batch size, schedule, weight decay and precision, and neither saves a checkpoint or recomputes
activations. Otherwise the peer is at its defaults, in two ways of making batches. Each of its runs is set against
the mean of sagkit's runs just before and after it. The loss is transformers' own, on validation rows, at the end.
"""

import copy
import math
import statistics
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from measuring import arguments, real_data, timed, verdict
from transformers import DataCollatorForSeq2Seq, Seq2SeqTrainer, Seq2SeqTrainingArguments

import sagkit
from sagkit.data.splits import sample, with_validation
from sagkit.engine.linear import prepacked_weights
from sagkit.models.batches import IGNORE_INDEX, Example
from sagkit.models.device import attention_kernels, compute_dtype, inference
from sagkit.trainers.loop.training_loop import TrainingLoop
from sagkit.trainers.setup.settings import RunSettings

# The peer's ways to make batches, each with the target against it.
BATCHING = {
    "Seq2SeqTrainer": {"in random order": 2, "with length grouping": 1.3},
    "SFTTrainer": {"with packing": 1.5, "with length grouping": 1.5},
}
# Later releases of transformers have the first name, and warn of the second.
CHECKPOINTING = next(
    name for name in ("activation_checkpointing", "gradient_checkpointing") if hasattr(Seq2SeqTrainingArguments, name)
)
# Packs are never quite full, and the peer must not need more steps for that.
_PACK_SLACK = 1.03


class UnsavedLoop(TrainingLoop):
    def _save(self) -> None:
        pass


def loop_of(generator: sagkit.Generator, rows: int, settings: RunSettings) -> TrainingLoop:
    return UnsavedLoop("generator", generator, settings, [rows] * settings.generator.epochs, Path("unsaved"), {})


def with_sagkit(generator: sagkit.Generator, examples: Sequence[Example], settings: RunSettings) -> int:
    """Train, and return the number of steps."""
    loop = loop_of(generator, len(examples), settings)
    return [loop.train(examples) for _ in loop][-1].step


def packing(examples: Sequence[Example], batch_size: int) -> dict[str, Any]:
    """trl's options for packs that give a step as many tokens as a batch has. They are as short as the rows allow."""
    lengths = [example.length for example in examples]
    tokens = max(batch_size * statistics.mean(lengths), *lengths)
    packs = max(1, int(tokens // max(lengths)))
    return {
        "packing": True,
        "max_length": math.ceil(_PACK_SLACK * tokens / packs),
        "per_device_train_batch_size": packs,
    }


@attention_kernels()  # The baseline gets the same attention kernels as sagkit.
def with_peer(batching: str, generator: sagkit.Generator, examples: Sequence[Example], settings: RunSettings) -> int:
    """Train, and return the number of steps."""
    stage, device, tokenizer = settings.generator, generator.model.device, generator.tokenizer.pretrained
    with TemporaryDirectory() as name, redirect_stdout(None):
        options = {
            "output_dir": name,
            CHECKPOINTING: False,
            "per_device_train_batch_size": stage.batch_size,
            "num_train_epochs": stage.epochs,
            "learning_rate": stage.learning_rate,
            "warmup_steps": stage.warmup,
            "weight_decay": stage.weight_decay,
            "bf16": compute_dtype(settings.precision, device) == torch.bfloat16,
            "use_cpu": device.type == "cpu",
            "train_sampling_strategy": "group_by_length" if batching == "with length grouping" else "random",
            "save_strategy": "no",
            "disable_tqdm": True,
            "seed": settings.seed,
        }
        if generator.model.config.is_encoder_decoder:
            rows = [{"input_ids": list(example.inputs), "labels": list(example.labels)} for example in examples]
            collate = DataCollatorForSeq2Seq(tokenizer)
            trainer = Seq2SeqTrainer(generator.model, Seq2SeqTrainingArguments(**options), collate, rows)
        else:
            from trl import SFTConfig, SFTTrainer

            rows = [
                {"input_ids": [*asked, *answer], "completion_mask": [0] * len(asked) + [1] * len(answer)}
                for asked, answer, *_ in examples
            ]
            options |= packing(examples, stage.batch_size) if batching == "with packing" else {"max_length": None}
            config = SFTConfig(**options, completion_only_loss=True)
            trainer = SFTTrainer(generator.model, config, None, Dataset.from_list(rows), processing_class=tokenizer)
        return trainer.train().global_step


def loss_on(rows: Dataset, generator: sagkit.Generator) -> float:
    total = count = 0.0
    # The peer leaves its autocast wrapped round the model.
    vars(generator.model).pop("forward", None)
    with inference(generator.model), prepacked_weights(generator.model, torch.float32):
        for some in rows.iter(1 if generator.model.device.type == "cpu" else 16):
            batch = generator.collate(Dataset.from_dict(some)).items()
            tensors = {key: tensor.to(generator.model.device) for key, tensor in batch}
            labels = int((tensors["labels"] != IGNORE_INDEX).sum())
            total, count = total + labels * generator.model(**tensors).loss.item(), count + labels
    return total / count


def compare(start: sagkit.Generator, train: Dataset, validation: Dataset, settings: RunSettings) -> None:
    examples, stage = start.examples(train)[0], settings.generator
    inputs, labels = (statistics.mean(len(example[side]) for example in examples) for side in (0, 1))
    print(
        f"Training {stage.epochs} epoch(s) on {len(examples):,} rows of {inputs:.0f} and {labels:.0f} tokens, on "
        f"{start.model.device} in {compute_dtype(settings.precision, start.model.device)}"
    )

    def tried(name: str, work: Any, seed: int) -> float:
        generator = copy.deepcopy(start)
        seconds, _ = timed(work, generator, examples, settings.model_copy(update={"seed": seed}))
        speed = len(examples) * stage.epochs / seconds
        print(f"  {name:<40} {speed:7.1f} rows a second   loss {loss_on(validation, generator):.3f}", flush=True)
        return seconds

    # The first steps in a process load libraries and claim memory.
    for work in (with_sagkit, partial(with_peer, "in random order")):
        brief = settings.model_copy(update={"generator": stage.model_copy(update={"epochs": 1})})
        work(copy.deepcopy(start), examples[: 2 * stage.batch_size], brief)
    before = tried("sagkit", with_sagkit, 0)
    peer = "Seq2SeqTrainer" if start.model.config.is_encoder_decoder else "SFTTrainer"
    for seed, (name, target) in enumerate(BATCHING[peer].items(), 1):
        seconds = tried(f"{peer} {name}", partial(with_peer, name), 0)
        after = tried(f"sagkit, seed {seed}", with_sagkit, seed)
        print(f"  Against {peer} {name}: {verdict(2 * seconds / (before + after), target)}")
        before = after


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--precision", default="auto")
    given = parser.parse_args()

    data = sagkit.Rag()(with_validation(real_data(given.data, given.folder)))
    generator = sagkit.load_generator(given.model, data["train"], vocabulary_size=8192)
    stage = {"epochs": 1, "batch_size": given.batch_size}
    settings = RunSettings.checked({"precision": given.precision, "generator": stage})
    compare(generator, sample(data["train"], given.rows, 0), sample(data["validation"], 64, 0), settings)


if __name__ == "__main__":
    main()
