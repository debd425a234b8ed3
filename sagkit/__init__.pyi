from .core.errors import SagkitError as SagkitError
from .data.catalogue import list_data as list_data
from .data.folder import save_data as save_data
from .data.loading import load_data as load_data
from .data.record import describe_data as describe_data
from .data.splits import split_data as split_data
from .execution.settings import Execution as Execution
from .generators.base import Generator as Generator
from .generators.loading import load_generator as load_generator
from .metrics.scoring import score as score
from .models.audit import audit as audit
from .runs.comparison import compare as compare
from .runs.comparison import score_file as score_file
from .runs.evaluation import evaluate as evaluate
from .runs.run import Run as Run
from .runs.run import load_run as load_run
from .transforms.base import Transform as Transform
from .transforms.decontaminate import Decontaminate as Decontaminate
from .transforms.dedup import Dedup as Dedup
from .transforms.mined import Mined as Mined
from .transforms.pipeline import Pipeline as Pipeline
from .transforms.queue import SnapshotQueue as SnapshotQueue
from .transforms.rag import Rag as Rag
from .transforms.review import Review as Review
from .transforms.sag import Sag as Sag

__version__: str
