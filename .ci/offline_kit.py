"""Pack the wheels that an offline GPU host lacks, with the `requirements.txt` that `make gpu` installs from them.

    python .ci/offline_kit.py HOST_PACKAGES PYTHON_VERSION KIT

polars and Kingfisher are left out. They are large, and only `--mode mined` and a push of rows need them.
"""

import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
MOST_MIB = 60
FOR_THE_TESTS = ["bitsandbytes", "hypothesis", "pytest", "pytest-xdist", "setuptools>=77", "tensorboard"]
LEFT_OUT = ("polars", "kingfisher-bin")
# pip would download torch to resolve these, and the host has all that they need.
ABOVE_TORCH = ("bitsandbytes", "peft")
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 32))]


def name_of(requirement: str) -> str:
    """Or that of a wheel's file, up to its first hyphen."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def main(host_packages: Path, python: str, kit: Path) -> None:
    installed = {name_of(line) for line in host_packages.read_text().splitlines()}
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needed = [package for package in declared + FOR_THE_TESTS if name_of(package) not in LEFT_OUT]
    lacking = [package for package in needed if name_of(package) not in installed]
    with TemporaryDirectory() as folder:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", f"--dest={folder}"]
        download += [f"--python-version={python}", *(f"--platform={tag}" for tag in PLATFORMS)]
        download += [f"--constraint={ROOT / 'floors.txt'}"]
        for options, is_above in (([], False), (["--no-deps"], True)):
            if some := [package for package in lacking if (name_of(package) in ABOVE_TORCH) == is_above]:
                subprocess.run([*download, *options, *some], check=True)
        wheels = [path for path in Path(folder).iterdir() if name_of(path.name.split("-")[0]) not in installed]
        if (mib := sum(path.stat().st_size for path in wheels) / 2**20) >= MOST_MIB:
            sys.exit(f"The kit would take {mib:.1f} MiB, and must stay under {MOST_MIB}.")
        kit.mkdir(exist_ok=True)
        for earlier in kit.glob("*.whl"):
            earlier.unlink()
        for wheel in wheels:
            shutil.move(wheel, kit)
    (kit / "requirements.txt").write_text("".join(f"{package}\n" for package in needed))
    print(f"{kit} has {len(wheels)} wheels, in {mib:.1f} MiB. Copy it to the host with this clone, and run `make gpu`.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
