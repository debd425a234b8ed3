"""Training methods, the training loop that they share, and their recipes."""

from sagkit.core.settings import Settings
from sagkit.trainers.experiments.runner import run_experiment
from sagkit.trainers.setup.settings import RunSettings
from sagkit.trainers.setup.train import train
from sagkit.trainers.stages.generator import Trainer

__all__ = ["RunSettings", "Settings", "Trainer", "run_experiment", "train"]
