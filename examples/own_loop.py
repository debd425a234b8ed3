"""SAG in a plain PyTorch loop, on the synthetic demo task: `python examples/own_loop.py`."""

import math

import torch
from datasets import DatasetDict
from torch.utils.data import DataLoader

import sagkit

BATCH_SIZE = 16


def train_with_sag(data: DatasetDict, epochs: int) -> tuple[sagkit.Generator, sagkit.SnapshotQueue]:
    torch.manual_seed(0)
    rows = data["train"]
    generator = sagkit.load_generator("scratch", rows, dropout=0.0)
    model = generator.model
    queue = sagkit.SnapshotQueue(size=2, masked=False)

    # Epochs grow as the queue fills, so `len(loader) * epochs` would end the schedule too soon.
    steps = sum(math.ceil(size / BATCH_SIZE) for size in queue.epoch_sizes(len(rows), epochs))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=steps, pct_start=0.1)

    for _ in range(epochs):
        model.train()
        for batch in DataLoader(queue.dataset(rows), BATCH_SIZE, shuffle=True, collate_fn=generator.collate):
            model(**{name: tensor.to(model.device) for name, tensor in batch.items()}).loss.backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        queue.snapshot(generator, rows)
    return generator, queue


if __name__ == "__main__":
    demo = sagkit.Rag()(sagkit.load_data("demo"))
    trained, _ = train_with_sag(demo, epochs=5)
    predictions = [output.text for output in trained.generate(demo["test"])]
    print(sagkit.score(predictions, demo["test"]["references"]))
