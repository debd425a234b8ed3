"""Self-training: draft for the rows that have no answer, keep the drafts that pass, and train again.

Each round trains from the initial model, as in ReST-EM (Singh et al., 2024), so its dataset is all that it hands on.
"""

import time
from functools import partial
from typing import ClassVar

from datasets import Dataset, DatasetDict

from sagkit.core.jobs import job
from sagkit.core.processes import on_main_process
from sagkit.core.progress import note
from sagkit.data.dataset_folder import open_folder, save_data
from sagkit.generators.loading import open_generator
from sagkit.runs.manifest import HistoryEntry
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.setup.settings import RunSettings
from sagkit.trainers.stages.base_trainer import BaseTrainer
from sagkit.trainers.stages.generator import Trainer
from sagkit.trainers.stages.rounds import adopt_round, rank, train_round, with_training
from sagkit.trainers.stages.unlabelled import check_unlabelled, drafting_entry, round_steps
from sagkit.transforms.sag import NothingToDraftError


class SelfTrainer(BaseTrainer):
    reads_unanswered: ClassVar[bool] = True

    def fit(self) -> None:
        if not on_main_process(self.folder.generator.exists):
            best = self._best_round().epoch
            on_main_process(partial(adopt_round, self.folder, train_round(self.folder, self.settings, best), best))
        self._manifest, self._data = self.folder.manifest(), open_folder(self.folder.data)

    def _best_round(self) -> HistoryEntry:
        """Run the rounds, and return the one that validation ranks first. The earlier one wins a tie."""
        settings, stopped = self.settings.selftrain, "It ran as many rounds as selftrain.rounds allows."
        if not on_main_process(self.folder.round(0).exists):
            on_main_process(partial(save_data, self._data, self.folder.round(0)))
        first = best = self._trained(HistoryEntry(stage="round", epoch=0))
        score = partial(rank, metric=self.settings.selection.metric)
        for number in range(1, settings.rounds + 1):
            if score(best) >= 100:
                stopped = f"It stopped before round {number}, as validation's score is full. Add harder rows to it."
                break
            try:
                drafted = self._drafted(number, best.epoch)
            except NothingToDraftError as error:
                stopped = f"It stopped before round {number}. {error}"
                break
            if drafted.solved < settings.min_solved:
                stopped = f"It stopped in round {number}, as selftrain.min_solved is {settings.min_solved:,}. "
                stopped += f"{drafted.reasons[0]} For examples, give the run's rounds/{number} to `sagkit report`."
                break
            best = max(best, self._trained(drafted), key=score)
            # A resumed run passes its finished rounds again, and must leave the later ones' models alone.
            on_main_process(partial(self.folder.remove_round_runs, set(range(number + 1)) - {best.epoch}))
            if number < settings.rounds and number - best.epoch >= settings.patience:
                stopped = f"It stopped after round {number}, since validation no longer improves."
                break
        kept = f"Validation chose round {best.epoch}."
        if best is first:
            kept = "No round beat the first model on validation, so the run answers with that one."
            if not ((second := self._logged(1)) and second.step):
                kept = "The run answers with the first model, as no other was trained."
        self._manifest.selection_reasons = [stopped, kept]
        self._save_manifest()
        return best

    def _logged(self, number: int) -> HistoryEntry | None:
        history = on_main_process(self.folder.history)
        return next((entry for entry in history if (entry.stage, entry.epoch) == ("round", number)), None)

    def _log_round(self, entry: HistoryEntry) -> None:
        """The rounds' own minutes are the run's clock, since they also count the work before an interruption."""
        earlier = filter(None, map(self._logged, range(entry.epoch)))
        self._started = time.monotonic() - 60 * sum(own.minutes for own in (*earlier, entry))
        self.log_entry(entry)

    def _drafted(self, number: int, drafter: int) -> HistoryEntry:
        """Make a round's dataset from the one before, with the model of the round `drafter`."""
        if (entry := self._logged(number)) and on_main_process(self.folder.round(number).exists):
            return entry
        settings, before = self.settings.selftrain, open_folder(self.folder.round(number - 1))
        trained = train_round(self.folder, self.settings, drafter)
        generator, began = open_generator(trained.generator, self.settings.inference_precision), time.monotonic()
        note(f"Round {number}: drafting with the model of round {drafter}.")
        base, earlier = self._manifest.base_model, "earlier training and " * bool(self._manifest.lineage)
        stage = f"{earlier}round {drafter} of {self.folder.path.resolve().name}"
        generator.model.name_or_path = f"{base and base.name} after {stage}"
        with job():  # The drafts and verdicts stay in the cache until the dataset is saved.
            after = round_steps(before, generator, settings, number, self.settings.seed)(before)
            self._log_round(entry := drafting_entry(number, after, (time.monotonic() - began) / 60))
            on_main_process(partial(save_data, after, self.folder.round(number)))
        note(f"Round {number}: {entry.solved:,} of {entry.drafted:,} drafted sources have a passing draft.")
        return entry

    def _trained(self, entry: HistoryEntry) -> HistoryEntry:
        """Train on a round's dataset, and add the result to its `entry`."""
        if (logged := self._logged(entry.epoch)) and logged.step:
            return logged
        self._log_round(entry := with_training(entry, train_round(self.folder, self.settings, entry.epoch)))
        return entry

    @classmethod
    def save_initial_models(cls, folder: RunFolder, settings: RunSettings, train: Dataset) -> int:
        parameters = Trainer.save_initial_models(folder, settings, train)
        check_unlabelled(DatasetDict(train=train), settings.selftrain)
        return parameters
