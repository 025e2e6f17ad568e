"""Runs clang-tidy on the given files, except those that it has passed before.

A pass is remembered by content: the tool's version, its configuration, the compiler's flags, the
source and every header that it includes. The checkout's path is no part of that.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-14"
# The flags are meant for GCC, and warnings are the build's business.
CLANG_FLAGS = ["-Wno-everything"]


@dataclass(frozen=True)
class Unit:
    """A source file, and how the build compiles it."""

    source: Path
    folder: Path
    compiler: str
    flags: tuple[str, ...]


def read_units(build: Path) -> dict[Path, Unit]:
    database = build / "compile_commands.json"
    if not database.exists():
        sys.exit(f"error: {database} does not exist.\nRun launch/test.sh first.")
    units: dict[Path, Unit] = {}
    for entry in json.loads(database.read_text()):
        source = Path(entry["file"]).resolve()
        compiler, *words = shlex.split(entry["command"])
        if source.suffix == ".cpp":  # clang 14 cannot parse the headers of CUDA 12 as CUDA.
            flags = tuple(words[: words.index("-o")])
            units.setdefault(source, Unit(source, Path(entry["directory"]), compiler, flags))
    return units


@functools.cache
def real_path(folder: Path, name: str) -> Path:
    return (folder / name.replace("\\ ", " ")).resolve()


@functools.cache
def files_read_by(unit: Unit) -> tuple[Path, ...]:
    """The source and its headers, with the links in build/include followed."""
    command = [unit.compiler, *unit.flags, "-M", "-MG", str(unit.source)]
    rule = subprocess.check_output(command, cwd=unit.folder, text=True)
    _target, *names = re.findall(r"(?:\\ |[^\s\\])+", rule)
    return tuple(real_path(unit.folder, name) for name in names)


@functools.cache
def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.exists() else "missing"


@functools.cache
def tool_version() -> str:
    return subprocess.check_output([CLANG_TIDY, "--version"], text=True).partition("Host CPU")[0]


def fingerprint(unit: Unit) -> str:
    folders = [folder for folder in unit.source.parents if folder.is_relative_to(PROJECT)]
    files = [*files_read_by(unit), *(folder / ".clang-tidy" for folder in folders)]
    parts = [tool_version(), *unit.flags, *CLANG_FLAGS]
    parts += [f"{file} {digest_of(file)}" for file in files]
    return hashlib.sha256("\n".join(parts).replace(str(PROJECT), "").encode()).hexdigest()


def choose_units(files: list[Path], units: dict[Path, Unit]) -> list[Unit]:
    """The units of the given sources, and for each given header one that includes it."""
    chosen = [units[file] for file in files if file in units]
    for file in files:
        if file in units:
            continue
        namesakes = [unit for unit in units.values() if unit.source.stem == file.stem]
        candidates = [*chosen, *namesakes, *units.values()] if file.suffix == ".h" else []
        user = next((unit for unit in candidates if file in files_read_by(unit)), None)
        if user is None:
            print(f"Not checked, as this build has no C++ that uses it: {os.path.relpath(file)}")
        elif user not in chosen:
            chosen.append(user)
    return chosen


def check(unit: Unit, cache: Path) -> str:
    """Returns "cached", "passed" or "failed"."""
    stamp = cache / fingerprint(unit)
    if stamp.exists():
        return "cached"
    command = [CLANG_TIDY, "--quiet", str(unit.source), "--", *unit.flags, *CLANG_FLAGS]
    result = subprocess.run(command, cwd=unit.folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return "failed"
    stamp.touch()
    return "passed"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a configured build folder")
    parser.add_argument("--cache", type=Path, required=True, help="where passes are remembered")
    parser.add_argument("files", type=Path, nargs="+")
    arguments = parser.parse_args()

    arguments.cache.mkdir(parents=True, exist_ok=True)
    files = [file.resolve() for file in arguments.files]
    units = read_units(arguments.build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        # Choosing needs the sources' headers, and finding those is worth doing in parallel.
        list(pool.map(files_read_by, [units[file] for file in files if file in units]))
        chosen = choose_units(files, units)
        outcomes = list(pool.map(functools.partial(check, cache=arguments.cache), chosen))
    print(", ".join(f"{outcomes.count(kind)} {kind}" for kind in ("cached", "passed", "failed")))
    return 1 if "failed" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
