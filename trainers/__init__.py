"""One training loop, the methods on top of it, and their recipes."""

from sagkit.trainers.base import Trainer
from sagkit.trainers.training import train

__all__ = ["Trainer", "train"]
