"""The ConDefects dataset as a source of AtCoder submissions, from a clone, an archive or a download."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, progress, warn
from sagkit.crawlers.problems import Problem, Provenance, Submission, decoded, in_ranges, lacking_contests
from sagkit.data.readers.archives import read_members, sha256_of_members
from sagkit.data.readers.download import download

LANGUAGES = ("java", "python")
URL = "https://github.com/appmlk/ConDefects/archive/43f0834a82c5e3bc4516c079fe7765f63b1a15cd.tar.gz"
SHA256 = "a59dc11b1aa161cbf7e67bae3e91fc49416303ca854a9582a85e7706e1f4cee6"
_PROGRAMS, _LICENCE = 4909, "CC-BY-SA-4.0"
# Each accepted program lies beside its author's faulty one, which is not read.
_PROGRAM = re.compile(r"(?<![^/])Code/(([a-z]+\d+)_\w+)/(Java|Python)/(\d+)/correctVersion\.(?:java|py)$")


class ConDefects:
    """With no `path` it is downloaded, and with no `contests` all that it has are read."""

    def __init__(self, path: Path | None, contests: Sequence[str]) -> None:
        path = path or download(URL, SHA256, "give its archive or a clone with --condefects PATH", members=_PROGRAM)
        files = read_members(path, _PROGRAM)
        if not files:
            raise SagkitError(
                f"{path} has no Code/PROBLEM/LANGUAGE/ID/correctVersion files, so it is not ConDefects. "
                "Leave out --condefects to download it."
            )
        self._is_modified = sha256_of_members(files) != SHA256
        if self._is_modified:
            warn(
                f"The {len(files):,} programs in {path} are not the {_PROGRAMS:,} of sagkit's commit, so scores may "
                "not compare with others'. Leave out --condefects to download those."
            )
        note(f"Reading ConDefects, whose licence is {_LICENCE}.")
        self._contest_of: dict[str, str] = {}
        self._submissions: dict[tuple[str, str], list[Submission]] = defaultdict(list)
        for match in filter(None, map(_PROGRAM.match, files)):
            problem, contest, language, number = match.groups()
            self._contest_of[problem] = contest
            submission = Submission(number, None, f"ConDefects/{match[0]}", partial(decoded, files[match[0]]))
            self._submissions[problem, language.lower()].append(submission)
        held = sorted(set(self._contest_of.values()))
        self._contests = contests or held
        others = "Project CodeNet, with --codenet PATH, has those up to ABC179, and the live site has all."
        self._lacking = lacking_contests("ConDefects", self._contests, held, f"It has {in_ranges(held)}. {others}")

    def problems(self) -> Iterator[Problem]:
        chosen = {name: contest for name, contest in self._contest_of.items() if contest in self._contests}
        with progress("problems", len(chosen)) as advance:
            for name, contest in chosen.items():
                yield Problem(name, contest, title=None, samples=[], tolerance=None, several_answers=False)
                advance(1)

    def submissions(self, problem: Problem, language: str) -> Iterator[Submission]:
        # AtCoder numbers submissions in the order in which they arrive.
        return iter(sorted(self._submissions[problem.id, language], key=lambda submission: int(submission.id)))

    def provenance(self) -> Provenance:
        return {
            "origin": "condefects",
            "licence": _LICENCE,
            "citation": "Wu et al. (2023), ConDefects: A New Dataset to Address the Data Leakage Concern for "
            "LLM-based Fault Localization and Program Repair",
            "missing_contests": self._lacking,
            "modified_programs": self._is_modified,
        }
