"""Check that every dependency has a wheel where users work, so that installing needs no compiler.

`pip download --platform` judges markers such as `sys_platform` by the machine that it runs on. So the dependencies are
followed here, through the installed packages' metadata, and pip is asked for each without its own.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import PackageNotFoundError, distribution, requires
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CONSTRAINTS = Path(__file__).parents[1] / "constraints.txt"
MACOS = {"sys_platform": "darwin", "platform_system": "Darwin"}
LINUX = {"sys_platform": "linux", "platform_system": "Linux"}
TARGETS = [
    (MACOS, "arm64", "3.13"),
    (MACOS, "arm64", "3.14"),
    (LINUX, "aarch64", "3.11"),
    (LINUX, "x86_64", "3.13"),
]


def is_pure(name: str) -> bool:
    """Whether the installed wheel is one for every platform."""
    try:
        return "-none-any" in (distribution(name).read_text("WHEEL") or "")
    except PackageNotFoundError:
        return False


def compiled_dependencies(markers: dict[str, str]) -> list[str]:
    found, seen, pending = set(), set(), [("sagkit", "")]
    while pending:
        if (asked := pending.pop()) in seen:
            continue
        seen.add(asked)
        try:
            needs = [Requirement(line) for line in requires(asked[0]) or ()]
        except PackageNotFoundError:  # Only the target needs it, so what it needs in turn is unknown here.
            continue
        for need in needs:
            if need.marker is None or need.marker.evaluate(markers | {"extra": asked[1]}):
                name = canonicalize_name(need.name)
                if not is_pure(name):
                    found.add(f"{name}{need.specifier}")
                pending += [(name, extra) for extra in ("", *need.extras)]
    return sorted(found)


def has_wheels(system: dict[str, str], machine: str, python: str) -> bool:
    versions = {"python_version": python, "python_full_version": f"{python}.0"}
    wanted = compiled_dependencies(system | versions | {"platform_machine": machine})
    # macOS 14, or glibc 2.28. Of the older tags, pip adds only macOS's by itself.
    linux = [f"manylinux2014_{machine}", *(f"manylinux_2_{minor}_{machine}" for minor in range(17, 29))]
    platforms = [f"--platform={tag}" for tag in ([f"macosx_14_0_{machine}"] if system is MACOS else linux)]
    options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={python}", f"-c{CONSTRAINTS}"]
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pip", "download", *options, *platforms, f"--dest={folder}", *wanted]
        done = subprocess.run(command, capture_output=True, text=True)
    errors = [line for line in done.stderr.splitlines() if line.startswith("ERROR")]
    verdict = "\n".join(["FAILED", *errors]) if done.returncode else "every dependency has a wheel"
    print(f"{system['platform_system']} on {machine}, Python {python}: {verdict}")
    return not done.returncode


if __name__ == "__main__":
    with ThreadPoolExecutor(len(TARGETS)) as pool:
        sys.exit(not all(list(pool.map(has_wheels, *zip(*TARGETS, strict=True)))))
