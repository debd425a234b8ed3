"""Compare BM25, a sentence encoder and a trained dense retriever by the BLEU of their top hit.

    python benchmarks/retrieval.py conala -o runs/retrievers

The training budgets suit two CPU cores, and nothing was tuned. A retriever that is already in the folder is used again.
"""

from pathlib import Path

import numpy as np
import torch
from datasets import Dataset
from measuring import arguments, real_data

import sagkit
from sagkit.data.schema.rows import column
from sagkit.models.checkpoint import read_checkpoint
from sagkit.retrieval.dense import Dense
from sagkit.retrieval.embedder import Embedder
from sagkit.retrieval.loading import dense_retriever, embed_rows, load_embedder
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.retrieval.ranking import Retriever
from sagkit.trainers import train

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BUDGETS = {
    "hearthstone": {"retriever.epochs": 2, "retriever.batch_size": 16, "model.max_input_tokens": 128},
    "conala": {"retriever.epochs": 2},
    "django": {"retriever.steps": 150},
}


def moco_start(rows: Dataset) -> dict[str, Retriever]:
    """Return untrained retrievers that add the paper's changes to the sentence encoder one at a time."""
    retrievers = {}
    for name, pooling, keys, paired in (
        ("against code", "mean", "target", False),
        ("... by its first token", "first", "target", False),
        ("... and a random projection", "first", "target", True),
    ):
        torch.manual_seed(0)
        embedder = Embedder.over(*read_checkpoint(ENCODER, encoder_only=True), pooling, 256, paired=paired)
        retrievers[name] = Dense(embedder, embedder.vectors(column(rows, keys), "source"))
    return retrievers


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("data", choices=BUDGETS)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--causes", action="store_true", help="Also score where the MoCo objective starts.")
    given = parser.parse_args()

    data, output = real_data(given.data, given.folder), given.output / given.data
    run = train("retriever", data, model=ENCODER, settings=BUDGETS[given.data], output=output, resume=True)
    rows, protocol = run.data["train"], "conala"
    plain, trained = load_embedder(ENCODER), load_embedder(str(output))
    retrievers = {"BM25": None}
    for name, embedder, keys in (
        ("the sentence encoder", plain, embed_rows(rows, plain)),
        ("the trained retriever", trained, np.load(output / "vectors.npy")),
    ):
        retrievers[name] = dense_retriever(rows, embedder, False, keys)
        retrievers[f"{name} and BM25"] = dense_retriever(rows, embedder, True, keys)
    if given.causes:
        retrievers |= moco_start(rows)
    print(f"{given.data}: {len(rows):,} rows of memory, {run.manifest['planned_steps']} steps, protocol {protocol}")
    for name, retriever in retrievers.items():
        memory, line = RetrievalMemory(rows, retriever), f"  {name:<32}"
        for split in ("validation", "test"):
            sources, groups, references = (column(run.data[split], key) for key in ("source", "group", "references"))
            result = sagkit.score(memory.drafts(sources, groups), references, protocol=protocol, resamples=1000)
            line += "   {} {:.2f} [{:.2f}, {:.2f}]".format(split, result["bleu"], *result["intervals"]["bleu"])
        print(line, flush=True)


if __name__ == "__main__":
    main()
