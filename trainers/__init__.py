"""One training loop, the methods on top of it, and their recipes."""

from sagkit.trainers.base import Trainer
from sagkit.trainers.experiment import run_experiment
from sagkit.trainers.training import train

__all__ = ["Trainer", "run_experiment", "train"]
