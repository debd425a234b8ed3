"""The AtCoder translation sets of the ISAGWR paper's Appendix C."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from datasets import DatasetDict
from pydantic import Field, field_validator

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.core.storage import MANIFEST
from sagkit.crawlers.base import Crawler
from sagkit.crawlers.client import SITE, Client, checked_base, is_loopback
from sagkit.crawlers.codenet import CodeNet
from sagkit.crawlers.problems import Source, contests_in
from sagkit.crawlers.programs import ProgramFilter, ProgramSettings
from sagkit.crawlers.site import Site
from sagkit.crawlers.store import Store
from sagkit.crawlers.translations import RowSettings, Solved, splits_of, token_lengths, translation_set
from sagkit.data.download import cache_folder
from sagkit.data.record import with_record, with_step
from sagkit.languages.table import checked_language

_OF_THE_SITE = ("permission", "base_url", "delay", "cache", "offline")


class AtCoder(Crawler, ProgramSettings, RowSettings):
    """One translation set for each of `pairs`, from `codenet` or else from the live site."""

    name = "atcoder"

    contests: str = "abc150-abc233"
    pairs: list[str] = Field(default=["cpp:python"], min_length=1)
    codenet: Path | None = None
    permission: str | None = Field(default=None, max_length=10_000)
    base_url: str = SITE
    delay: float = Field(default=2, ge=0, le=3600)
    cache: Path | None = None
    offline: bool = False

    @field_validator("pairs", mode="before")
    @classmethod
    def _spelt_alike(cls, pairs: Any) -> list[str]:
        spelt = []
        for pair in ",".join([pairs] if isinstance(pairs, str) else map(str, pairs)).split(","):
            sides = [checked_language(side.strip()) for side in pair.split(":")] if pair.count(":") == 1 else []
            if len(set(sides)) != 2:
                raise SagkitError(f"--pair takes two different languages, such as cpp:python, and not {pair!r}.")
            spelt.append(":".join(sides))
        return list(dict.fromkeys(spelt))

    def model_post_init(self, context: Any, /) -> None:
        contests_in(self.contests)
        if self.codenet and (given := [name for name in _OF_THE_SITE[:2] if name in self.model_fields_set]):
            raise SagkitError(
                f"--{given[0].replace('_', '-')} is for the live site, and --codenet is not. Leave one out."
            )
        if self.permission is not None and not self.permission.strip():
            raise SagkitError("--permission needs a statement of AtCoder's consent, such as who gave it and when.")
        if self.delay < 1 and not (is_loopback(checked_base(self.base_url)) or self.offline or self.codenet):
            raise SagkitError("--delay must be 1 second or more, except for a server on this machine.")
        if self.candidates < self.programs:
            raise SagkitError(f"programs is {self.programs}, so candidates must be at least that. Raise it with --set.")

    @contextmanager
    def _source(self, languages: list[str], dropped: Counter[str]) -> Iterator[Source]:
        contests = contests_in(self.contests)
        if self.codenet:
            yield CodeNet(self.codenet.expanduser(), contests, languages, self.candidates, dropped)
            return
        base = checked_base(self.base_url)
        usual = cache_folder() / "crawls" / re.sub(r"[^\w.]+", "-", base)
        folder = self.cache.expanduser() if self.cache else usual
        if self.offline and not (folder / MANIFEST).is_file():
            raise SagkitError(f"There is no crawl in {folder}. Name its folder with --cache, or leave out --offline.")
        store = Store(folder, None if self.offline and "base_url" not in self.model_fields_set else base)
        with store.locked():
            site = Site(store, None if self.offline else Client(base, self.delay), contests, self.permission)
            site.announce(len(languages), self.programs, self.candidates)
            yield site

    def _solved(self, source: Source, program_filter: ProgramFilter, languages: list[str]) -> Solved:
        solved = [
            (
                problem,
                {name: program_filter.choose(source.submissions(problem, name), problem, name) for name in languages},
            )
            for problem in source.problems()
        ]
        if untested := [problem.id for problem, programs in solved if not problem.samples and any(programs.values())]:
            warn(f"{len(untested)} problem(s), such as {untested[0]}, have no samples, so their rows have no tests.")
        return solved

    def datasets(self) -> dict[str, DatasetDict]:
        pairs = [(pair.partition(":")[0], pair.partition(":")[2]) for pair in self.pairs]
        languages = list(dict.fromkeys(language for pair in pairs for language in pair))
        dropped: Counter[str] = Counter()
        program_filter = ProgramFilter(self, languages, dropped)
        with self._source(languages, dropped) as source:
            solved, origin = self._solved(source, program_filter, languages), source.record()
        causes = ", ".join(f"{count:,} {cause}" for cause, count in dropped.most_common())
        note(f"{dropped.total():,} program(s) were dropped{causes and ': '}{causes}.")

        usable = {pair: [one for one in solved if all(one[1][side] for side in pair)] for pair in pairs}
        if empty := [":".join(pair) for pair, problems in usable.items() if not problems]:
            raise SagkitError(f"None of the {len(solved)} problem(s) has programs on both sides of {empty[0]}.")
        # One split for all pairs, so that no pair's test problem is another's training problem.
        split_of = splits_of({problem.id for problems in usable.values() for problem, _ in problems}, self)
        settings = self.model_dump(mode="json", exclude={"codenet", *_OF_THE_SITE})
        built = {}
        for pair, problems in usable.items():
            record = {
                "name": f"atcoder-{'-'.join(pair)}",
                "source_language": pair[0],
                "target_language": pair[1],
                **origin,
                "problems": len(problems),
                "token_lengths": {language: token_lengths(problems, language) for language in pair},
            }
            data = with_record(translation_set(problems, pair, split_of, self), record)
            counts = {**dropped, "problem_lacks_a_language": len(solved) - len(problems)}
            built["-".join(pair)] = with_step(data, data, {"name": self.name, "settings": settings, "dropped": counts})
        return built
