"""Fine-tune small models to write or translate code.

The names in `__all__`, here and in `sagkit.trainers`, `sagkit.crawlers` and `sagkit.cards`, are the public interface.
Those here are imported on first use, so that importing sagkit does not load torch.
"""

from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sagkit.core.errors import SagkitError
    from sagkit.data.catalogue import list_data
    from sagkit.data.folder import save_data
    from sagkit.data.loading import load_data
    from sagkit.data.record import describe_data
    from sagkit.data.splits import split_data
    from sagkit.execution.settings import Execution
    from sagkit.generators.encoder_decoder import Generator
    from sagkit.metrics.scoring import score
    from sagkit.models.audit import audit
    from sagkit.models.loading import load_generator
    from sagkit.runs.comparison import compare, score_file
    from sagkit.runs.evaluation import evaluate
    from sagkit.runs.run import Run, load_run
    from sagkit.transforms.base import Transform
    from sagkit.transforms.decontaminate import Decontaminate
    from sagkit.transforms.dedup import Dedup
    from sagkit.transforms.mined import Mined
    from sagkit.transforms.pipeline import Pipeline
    from sagkit.transforms.queue import SnapshotQueue
    from sagkit.transforms.rag import Rag
    from sagkit.transforms.review import Review
    from sagkit.transforms.sag import Sag

__version__ = metadata.version("sagkit")

__all__ = [
    "Decontaminate",
    "Dedup",
    "Execution",
    "Generator",
    "Mined",
    "Pipeline",
    "Rag",
    "Review",
    "Run",
    "Sag",
    "SagkitError",
    "SnapshotQueue",
    "Transform",
    "audit",
    "compare",
    "describe_data",
    "evaluate",
    "list_data",
    "load_data",
    "load_generator",
    "load_run",
    "save_data",
    "score",
    "score_file",
    "split_data",
]

_MODULES = {
    "Decontaminate": "transforms.decontaminate",
    "Dedup": "transforms.dedup",
    "Execution": "execution.settings",
    "Generator": "generators.encoder_decoder",
    "Mined": "transforms.mined",
    "Pipeline": "transforms.pipeline",
    "Rag": "transforms.rag",
    "Review": "transforms.review",
    "Run": "runs.run",
    "Sag": "transforms.sag",
    "SagkitError": "core.errors",
    "SnapshotQueue": "transforms.queue",
    "Transform": "transforms.base",
    "audit": "models.audit",
    "compare": "runs.comparison",
    "describe_data": "data.record",
    "evaluate": "runs.evaluation",
    "list_data": "data.catalogue",
    "load_data": "data.loading",
    "load_generator": "models.loading",
    "load_run": "runs.run",
    "save_data": "data.folder",
    "score": "metrics.scoring",
    "score_file": "runs.comparison",
    "split_data": "data.splits",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'sagkit' has no attribute {name!r}")
        return getattr(import_module(f"sagkit.{_MODULES[name]}"), name)
