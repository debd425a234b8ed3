"""One training loop, the methods on top of it, and their recipes."""

from sagkit.core.settings import Settings
from sagkit.trainers.base import Trainer
from sagkit.trainers.experiment import run_experiment
from sagkit.trainers.settings import RunSettings
from sagkit.trainers.training import train

__all__ = ["RunSettings", "Settings", "Trainer", "run_experiment", "train"]
