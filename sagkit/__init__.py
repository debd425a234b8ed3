"""Fine-tune small models to write or translate code.

The names in `__all__`, here and in `sagkit.trainers`, are the public interface. Each is imported on
first use, so that importing sagkit does not load torch.
"""

from importlib import import_module, metadata
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sagkit.data.folder import save_data
    from sagkit.data.loading import load_data
    from sagkit.errors import SagkitError
    from sagkit.metrics.protocols import score
    from sagkit.models.generator import Generator
    from sagkit.models.loading import load_generator
    from sagkit.runs.evaluation import evaluate
    from sagkit.runs.run import Run, load_run
    from sagkit.snapshots import SnapshotQueue
    from sagkit.transforms.base import Transform
    from sagkit.transforms.pipeline import Pipeline
    from sagkit.transforms.rag import Rag
    from sagkit.transforms.review import Review
    from sagkit.transforms.sag import Sag

__version__ = metadata.version("sagkit")

__all__ = [
    "Generator",
    "Pipeline",
    "Rag",
    "Review",
    "Run",
    "Sag",
    "SagkitError",
    "SnapshotQueue",
    "Transform",
    "evaluate",
    "load_data",
    "load_generator",
    "load_run",
    "save_data",
    "score",
]

_MODULES = {
    "Generator": "models.generator",
    "Pipeline": "transforms.pipeline",
    "Rag": "transforms.rag",
    "Review": "transforms.review",
    "Run": "runs.run",
    "Sag": "transforms.sag",
    "SagkitError": "errors",
    "SnapshotQueue": "snapshots",
    "Transform": "transforms.base",
    "evaluate": "runs.evaluation",
    "load_data": "data.loading",
    "load_generator": "models.loading",
    "load_run": "runs.run",
    "save_data": "data.folder",
    "score": "metrics.protocols",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'sagkit' has no attribute {name!r}")
        return getattr(import_module(f"sagkit.{_MODULES[name]}"), name)
