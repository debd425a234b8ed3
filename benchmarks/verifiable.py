"""The share of real libraries' functions that can be verified, and what stops the rest. It needs no model.

    python benchmarks/verifiable.py CLONES
    python benchmarks/verifiable.py CLONES --language java --held-out

A function is verifiable if it agrees with itself, in its own file. Every function that has a body counts. The files
are listed in verifiable.toml, and a repository that is not in the folder CLONES is cloned there. The held-out Java
files need Debian's libjoda-convert-java, liberror-prone-java and libjsr305-java.
"""

import argparse
import re
import subprocess
import tomllib
from collections import Counter
from pathlib import Path

from sagkit.data.schema.text import read_text
from sagkit.execution.differential.calls.context import Context, checked_search_path
from sagkit.execution.differential.originals import Original
from sagkit.execution.differential.pairing import is_callable
from sagkit.execution.differential.tester import DifferentialTester
from sagkit.execution.differential.translations import Comparand
from sagkit.execution.settings import Execution
from sagkit.languages.outline import functions_of

LIBRARIES, AGREES, TARGET = tomllib.loads(Path(__file__).with_suffix(".toml").read_text()), "agrees", 0.6


def cloned(repository: str, commit: str, clones: Path) -> Path:
    if not (folder := clones / repository.partition("/")[2]).exists():
        subprocess.run(["git", "clone", "-q", f"https://github.com/{repository}", folder], check=True)
        subprocess.run(["git", "-C", folder, "checkout", "-q", commit], check=True)
    return folder


def outcomes(language: str, context: Context) -> list[str]:
    """For each function, that it agrees, or the kind of reason why it does not."""
    assert context.location
    code, tester = (
        read_text(context.location, context.location.name),
        DifferentialTester(language, language, Execution(), 0),
    )
    functions = functions_of(code, language)
    behaviours = tester.record([Original(code, own, context=context) for own in functions if is_callable(own)])
    verdicts = tester.compare([Comparand(behaviour, code, False, context) for behaviour in behaviours])
    reasons = [AGREES if own.passed else re.sub(r"\d+", "N", own.detail.partition(":")[0]) for own in verdicts]
    return reasons + ["it is `main`, a destructor or a rare operator"] * (len(functions) - len(verdicts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--language", choices=list(LIBRARIES))
    parser.add_argument("--held-out", action="store_true")
    given = parser.parse_args()
    for language in [given.language] if given.language else LIBRARIES:
        total = Counter[str]()
        for repository, library in LIBRARIES[language].items():
            for name in library.get("held_out" if given.held_out else "files", ()):
                path = cloned(repository, library["commit"], given.clones) / library.get("root", "") / name
                search_path = checked_search_path(given.clones / own for own in library.get("search_path", ()))
                total += (found := Counter(outcomes(language, Context(path.resolve(), search_path))))
                print(f"{found[AGREES]:4} of {found.total():3}  {repository} {name}", flush=True)
        share = total[AGREES] / total.total()
        met = "met" if share >= TARGET else "MISSED"
        print(f"{language}: {total[AGREES]} of {total.total()}, or {share:.0%}; the target of {TARGET:.0%} is {met}")
        print(*(f"{count:4}  {reason}" for reason, count in total.most_common() if reason != AGREES), sep="\n")


if __name__ == "__main__":
    main()
