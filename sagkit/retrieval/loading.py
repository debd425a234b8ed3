"""Loading the retriever that `--retriever` names."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from datasets import Dataset

from sagkit.core.errors import SagkitError
from sagkit.core.storage import MANIFEST, read_manifest
from sagkit.data.schema.rows import column
from sagkit.retrieval.bm25 import Bm25
from sagkit.retrieval.dense import Dense, Hybrid
from sagkit.retrieval.ranking import Retriever

if TYPE_CHECKING:
    from sagkit.retrieval.embedder import Embedder, Vectors

Kind = Literal["bm25", "dense", "hybrid"]
BM25 = "bm25"


def retriever_kind(name: str, hybrid: bool) -> Kind:
    if name.lower() != BM25:
        return "hybrid" if hybrid else "dense"
    if hybrid:
        raise SagkitError("A hybrid adds BM25 to an encoder. Name a run or a sentence encoder as --retriever.")
    return "bm25"


def load_embedder(name: str) -> "Embedder":
    """Load an embedder from a run that has a dense retriever, or from a sentence encoder's folder or Hub id."""
    from sagkit.retrieval.embedder import Embedder

    folder = Path(name).expanduser()
    if (folder / MANIFEST).is_file():
        read_manifest(folder, "run")
        if not (folder / "retriever").is_dir():
            raise SagkitError(f"{name} has no dense retriever. Train one, or finish it, with `sagkit train retriever`.")
        return Embedder.open(folder / "retriever")
    if not (folder.exists() or "/" in name):
        raise SagkitError(
            f"There is no retriever called {name!r}. Give bm25, a run of `sagkit train retriever`, or a sentence "
            "encoder's folder or Hub id, as owner/name."
        )
    return Embedder.from_sentence_encoder(folder if folder.exists() else name)


def embed_rows(train: Dataset, embedder: "Embedder") -> "Vectors":
    return embedder.vectors(column(train, embedder.keys), embedder.keys)


def dense_retriever(train: Dataset, embedder: "Embedder", hybrid: bool, keys: "Vectors | None" = None) -> Retriever:
    dense = Dense(embedder, embed_rows(train, embedder) if keys is None else keys)
    return Hybrid(dense, Bm25(column(train, "source"))) if hybrid else dense
