"""Drafting for `sag`: a fixed number of drafts for each prompt, or as many as it takes for one to pass a verifier."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from datasets import Dataset
from huggingface_hub import file_exists

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.core.storage import MANIFEST
from sagkit.core.store import Store
from sagkit.execution.dataset_verifier import SearchVerifier
from sagkit.generators.base import Generator
from sagkit.generators.drafter import Drafter, Output, Sampling
from sagkit.generators.loading import load_drafter
from sagkit.generators.prompts import Prompt, Task
from sagkit.generators.server import Server
from sagkit.inference.budget import Budget
from sagkit.inference.predictor import Predictor
from sagkit.inference.proposers.guided_search import Guide, search_under
from sagkit.inference.search import Proposer, run_search
from sagkit.models.checkpoint import read_config
from sagkit.models.device import Precision
from sagkit.models.factory import SCRATCH
from sagkit.runs.run import Run, load_run

# Repair keeps the hidden states of every candidate that it may edit.
_SOURCES_AT_ONCE = 1000


def _is_run(name: str | Path) -> bool:
    if Path(name).expanduser().exists():
        return (Path(name).expanduser() / MANIFEST).is_file()
    return name != SCRATCH and hasattr(read_config(str(name)), "sagkit") and file_exists(str(name), MANIFEST)


def open_model(
    model: Drafter | Run | str | Path, train: Dataset | None, precision: Precision, *, whole_run: bool
) -> tuple[Drafter, Run | None]:
    """What drafts, and with `whole_run` any run that it is the generator of."""
    if isinstance(model, str | Path) and whole_run and _is_run(model):
        model = load_run(model)
        model.generator.precision = precision
    if isinstance(model, Run):
        return model.server or model.generator, model if whole_run else None
    if model == SCRATCH:
        warn("A scratch model is untrained, so its drafts are noise. Name a run to draft with.")
    return load_drafter(model, train, precision) if isinstance(model, str | Path) else model, None


class Drafting(NamedTuple):
    """A `model`, and the `run` that it is the generator of, if that run's retrieval and repair are to be used."""

    model: Drafter
    task: Task
    store: Store
    run: Run | None = None

    def _predictor(self) -> Predictor:
        # A server saves its own answers as they arrive, and a request that failed is sent again next time.
        return Predictor(self.model, store=None if isinstance(self.model, Server) else self.store, task=self.task)

    def with_hits(self, prompts: Sequence[Prompt]) -> list[Prompt]:
        """The prompts with the run's retrieved drafts. No source is shown an answer to itself."""
        hits = self.run and self.run.retrieve([prompt.source for prompt in prompts], (), 1, training=True)
        if not hits:
            return list(prompts)
        return [prompt._replace(draft=hit) for prompt, (hit,) in zip(prompts, hits, strict=True)]

    def are_too_long(self, sources: Sequence[str]) -> list[bool]:
        """Whether the model would see only a part of each source."""
        if not isinstance(model := self.model, Generator):
            return [False] * len(sources)
        prompts = [self.task.applied(Prompt(source)) for source in sources]
        return [own.truncated for own in model.prompt_format.encode(prompts, model.max_input_tokens)]

    def sample(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[list[Output]]:
        """`sampling.candidates` drafts for each prompt."""
        drafts = self._predictor().drafter.draft(sampling.repeated(prompts), sampling)
        outputs = (Output(own.code, own.input_cut, own.output_cut, own.failure) for own in drafts)
        return [list(islice(outputs, sampling.candidates)) for _ in prompts]

    def _proposer(self, predictor: Predictor, sampling: Sampling, budget: Budget, guide: Guide | None) -> Proposer:
        if self.run and not guide:
            config = self.run.inference_config(None, None)
            plan = self.run.checked_plan(config, sampling, budget, self.task.target_language)
            return self.run.proposer(plan, predictor)
        return search_under(guide, predictor.drafter, budget, sampling)

    def guide(self, train: Dataset) -> Guide:
        if not (isinstance(self.model, Generator) and self.model.has_fast_path) or self.task.is_untuned:
            raise SagkitError(
                "A guided search needs a local model that was trained on the task, of a family that sagkit's own "
                "forward pass runs. Leave out `guided`, and the drafts are sampled."
            )
        if not (guide := Guide.of(train, *self.task[:2])).answers:
            raise SagkitError("A guided search learns from the training rows that have an answer, and none has.")
        return guide

    def search(
        self,
        prompts: Sequence[Prompt],
        sampling: Sampling,
        verifier: SearchVerifier,
        budget: int,
        resample: bool,
        guide: Guide | None,
    ) -> list[list[Output]]:
        """Each prompt's drafts, until one passes or there are `budget` of them.

        The greedy draft is followed by a search under the `guide`, or else by what a run would try, or by samples.
        """
        predictor, drafts, solved = self._predictor(), list[list[Output]](), 0
        for start in range(0, len(prompts), _SOURCES_AT_ONCE):
            some = slice(start, start + _SOURCES_AT_ONCE)
            own = verifier._replace(problems=verifier.problems[some])
            proposer = self._proposer(predictor, sampling, Budget(budget, own, "resample" if resample else None), guide)
            for search in run_search(predictor.drafter, prompts[some], Sampling(beams=1), proposer, own):
                drafts.append([Output(c.code, c.input_cut, c.output_cut, c.failure) for c in search.candidates])
                solved += search.best().passed
            if len(drafts) < len(prompts):
                note(f"{solved:,} of the first {len(drafts):,} of {len(prompts):,} sources have a passing draft.")
        return drafts
