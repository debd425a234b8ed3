"""An estimate of the time that a whole run still needs."""

import time

from sagkit.core.progress import duration


class TimeLeft:
    """Estimates the time for the remaining steps, `later_rows` to generate, and `later_steps` of other models.

    Until a draft has been timed, it is taken to cost as much as training on a row.
    """

    def __init__(
        self, steps: int, batch_size: int, later_rows: float = 0, later_steps: float = 0, job: str = "run"
    ) -> None:
        self._steps, self._batch_size, self._later = steps, batch_size, (later_rows, later_steps)
        self._job = job
        self._first: tuple[int, float] | None = None
        self.seconds_per_draft: float | None = None

    def after(self, step: int) -> str:
        """Return the estimate as text. It uses the mean time per step so far, including the work between epochs."""
        self._first = first, began = self._first or (step, time.monotonic())
        if step == first:
            return ""
        pace, (rows, steps) = (time.monotonic() - began) / (step - first), self._later
        seconds = pace * (self._steps - step + steps) + rows * (self.seconds_per_draft or pace / self._batch_size)
        return f", about {duration(seconds)} left in the {self._job}"
