"""The AtCoder crawler, which builds the multi-reference translation datasets of the ISAGWR paper's Appendix C."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from datasets import DatasetDict
from pydantic import Field, field_validator, model_validator

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.core.storage import MANIFEST
from sagkit.core.store import cache_folder
from sagkit.crawlers.base import Crawler
from sagkit.crawlers.client import SITE, Client, checked_base, is_loopback
from sagkit.crawlers.codenet import CodeNet
from sagkit.crawlers.condefects import LANGUAGES, ConDefects
from sagkit.crawlers.crawl_folder import CrawlFolder
from sagkit.crawlers.problems import Source, contests_in
from sagkit.crawlers.programs import ProgramFilter, ProgramSettings
from sagkit.crawlers.site import Site
from sagkit.crawlers.translations import RowSettings, Solved, splits_of, token_lengths, translation_set
from sagkit.data.schema.record import with_record, with_step
from sagkit.languages.table import checked_language

_SITE_SETTINGS = ("permission", "base_url", "delay", "cache", "offline")
_OTHER_SOURCES = "Project CodeNet, with --codenet PATH, and the live site, with --permission TEXT"


def _source_named(given: Mapping[str, object]) -> str:
    """The source that the given settings name. ConDefects needs nothing, so it is the default."""
    named = [name for name in ("codenet", "condefects", *_SITE_SETTINGS) if given.get(name) not in (None, False)]
    if not named or named[0] in _SITE_SETTINGS:
        return "site" if named else "condefects"
    if len(named) > 1 and named[1] in ("condefects", "permission", "base_url"):
        kind = "the live site" if named[1] in _SITE_SETTINGS else "ConDefects"
        raise SagkitError(f"--{named[1].replace('_', '-')} is for {kind}, and --{named[0]} is not. Leave one out.")
    return named[0]


class AtCoder(Crawler, ProgramSettings, RowSettings):
    """Build translation datasets from accepted AtCoder submissions, as `sagkit crawl atcoder` does.

    The programs come from ConDefects, which is downloaded, unless `codenet` or a setting of the live site is given.

    Args:
        contests: Contest ids and ranges, such as "abc150-abc233,arc100". For ConDefects the default is all.
        pairs: One "SOURCE:TARGET" pair of languages for each dataset. For ConDefects the default is "java:python".
        codenet: Project CodeNet's folder or archive.
        condefects: A clone or archive of ConDefects, to use in place of a download.
        permission: A statement that you have AtCoder's consent to crawl the live site. The dataset records it.
        base_url: The live site's address.
        delay: The seconds between requests to the live site.
        cache: The folder for fetched pages. By default it is under `$SAGKIT_CACHE`.
        offline: Build from the pages in `cache`, and fetch nothing.
        programs: How many programs to keep for each problem and language.
        candidates: How many authors' submissions to examine, at most, to find those programs.
        max_tokens: Drop programs that have more lexical tokens than this.
        similarity: Drop a program that shares this fraction of its tokens with one that is already kept.
        verify: Keep only programs that pass the problem's sample tests in the sandbox.
        unsafe_no_sandbox: With `verify`, run the programs outside the sandbox.
        sources: The most rows for each problem. Each has a different source program.
        references: The most reference translations for each row.
        validation: The fraction of problems for the validation split.
        test: The fraction of problems for the test split.
        seed: The seed for the split, and for choosing sources and references.
        keep_handles: Add columns with each program's author.
    """

    name = "atcoder"

    contests: str | None = "abc150-abc233"
    pairs: list[str] = Field(default=["cpp:python"], min_length=1)
    codenet: Path | None = None
    condefects: Path | None = None
    permission: str | None = Field(default=None, max_length=10_000)
    base_url: str = SITE
    delay: float = Field(default=2, ge=0, le=3600)
    cache: Path | None = None
    offline: bool = False

    @model_validator(mode="before")
    @classmethod
    def _source_defaults(cls, given: Any) -> Any:
        return {"contests": None, "pairs": ["java:python"], **given} if _source_named(given) == "condefects" else given

    @property
    def _origin(self) -> str:
        return _source_named(self.model_dump(exclude_unset=True))

    @field_validator("pairs", mode="before")
    @classmethod
    def _normalised_pairs(cls, pairs: Any) -> list[str]:
        normalised = []
        for pair in ",".join([pairs] if isinstance(pairs, str) else map(str, pairs)).split(","):
            sides = [checked_language(side.strip()) for side in pair.split(":")] if pair.count(":") == 1 else []
            if len(set(sides)) != 2:
                raise SagkitError(f"--pair takes two different languages, such as cpp:python, and not {pair!r}.")
            normalised.append(":".join(sides))
        return list(dict.fromkeys(normalised))

    def model_post_init(self, context: Any, /) -> None:
        self._contests()
        if self._origin == "condefects":
            self._refuse_what_condefects_lacks()
        if self.permission is not None and not self.permission.strip():
            raise SagkitError("--permission needs a statement of AtCoder's consent, such as who gave it and when.")
        if self._origin == "site" and self.delay < 1 and not (is_loopback(checked_base(self.base_url)) or self.offline):
            raise SagkitError("--delay must be 1 second or more, except for a server on this machine.")
        if self.candidates < self.programs:
            raise SagkitError(f"programs is {self.programs}, so candidates must be at least that. Raise it with --set.")

    def _contests(self) -> list[str]:
        """The contests' ids. An empty list means all, which only ConDefects can give."""
        return [] if self.contests is None and self._origin == "condefects" else contests_in(self.contests or "")

    def _refuse_what_condefects_lacks(self) -> None:
        if lacking := [side for pair in self.pairs for side in pair.split(":") if side not in LANGUAGES]:
            raise SagkitError(f"ConDefects has only java and python. These have {lacking[0]}: {_OTHER_SOURCES}.")
        if self.verify:
            raise SagkitError(f"--verify needs tests, and ConDefects has none. These have them: {_OTHER_SOURCES}.")
        if self.keep_handles:
            raise SagkitError(f"ConDefects names no authors for --keep-handles. These do: {_OTHER_SOURCES}.")

    @contextmanager
    def _source(self, languages: list[str], dropped: Counter[str]) -> Iterator[Source]:
        contests = self._contests()
        if self._origin == "condefects":
            yield ConDefects(self.condefects and self.condefects.expanduser(), contests)
            return
        if self.codenet:
            yield CodeNet(self.codenet.expanduser(), contests, languages, self.candidates, dropped)
            return
        base = checked_base(self.base_url)
        default_folder = cache_folder() / "crawls" / re.sub(r"[^\w.]+", "-", base)
        folder = self.cache.expanduser() if self.cache else default_folder
        if self.offline and not (folder / MANIFEST).is_file():
            raise SagkitError(f"There is no crawl in {folder}. Name its folder with --cache, or leave out --offline.")
        crawl = CrawlFolder(folder, None if self.offline and "base_url" not in self.model_fields_set else base)
        with crawl.locked():
            site = Site(crawl, None if self.offline else Client(base, self.delay), contests, self.permission)
            site.announce(len(languages), self.programs, self.candidates)
            yield site

    def _solved(self, source: Source, program_filter: ProgramFilter, languages: list[str]) -> Solved:
        solved = []
        for problem in source.problems():
            solved.append((problem, {name: program_filter.choose(source, problem, name) for name in languages}))
        untested = [problem.id for problem, programs in solved if not problem.samples and any(programs.values())]
        if untested and self._origin != "condefects":
            warn(f"{len(untested)} problem(s), such as {untested[0]}, have no samples, so their rows have no tests.")
        return solved

    def datasets(self) -> dict[str, DatasetDict]:
        pairs = [(pair.partition(":")[0], pair.partition(":")[2]) for pair in self.pairs]
        languages = list(dict.fromkeys(language for pair in pairs for language in pair))
        dropped: Counter[str] = Counter()
        program_filter = ProgramFilter(self, languages, dropped)
        with self._source(languages, dropped) as source:
            solved, provenance = self._solved(source, program_filter, languages), source.provenance()
        if causes := ", ".join(f"{count:,} {cause}" for cause, count in dropped.most_common()):
            note(f"{dropped.total():,} program(s) were dropped: {causes}.")

        usable = {
            pair: [(problem, programs) for problem, programs in solved if all(map(programs.get, pair))]
            for pair in pairs
        }
        if empty := [":".join(pair) for pair, problems in usable.items() if not problems]:
            raise SagkitError(f"None of the {len(solved)} problem(s) has programs on both sides of {empty[0]}.")
        # One split for all pairs, so that no pair's test problem is another's training problem.
        split_of = splits_of({problem.id for problems in usable.values() for problem, _ in problems}, self)
        settings = self.model_dump(mode="json", exclude={"codenet", "condefects", *_SITE_SETTINGS})
        built = {}
        for pair, problems in usable.items():
            note(f"{len(problems):,} of {len(solved):,} problem(s) have programs in both {' and '.join(pair)}.")
            record = {
                "name": f"atcoder-{'-'.join(pair)}",
                "source_language": pair[0],
                "target_language": pair[1],
                **provenance,
                "problems": len(problems),
                "token_lengths": {language: token_lengths(problems, language) for language in pair},
            }
            data = with_record(translation_set(problems, pair, split_of, self), record)
            counts = {**dropped, "problem_lacks_a_language": len(solved) - len(problems)}
            built["-".join(pair)] = with_step(data, data, {"name": self.name, "settings": settings, "dropped": counts})
        return built
