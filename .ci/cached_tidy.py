"""Runs clang-tidy on the given files, except those that it has passed before.

Its time goes on the libraries' headers, so sources that the build may batch are checked a folder at
once. A pass is remembered by content: the tool's version, its configuration, the compiler's flags,
the sources and every header that they include. The checkout's path is no part of that.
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
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
CLANG_TIDY = "clang-tidy-14"
# The flags are meant for GCC, and warnings are the build's business.
CLANG_FLAGS = ["-Wno-everything"]
# These see only the main file, and a use in a neighbour would satisfy them.
MAIN_FILE_CHECKS = "-*,misc-unused-alias-decls,misc-unused-using-decls"
ALIAS_OR_USING = re.compile(r"\bnamespace\s+\w+\s*=|\busing\s+[\w:]*::[^=;]*;")


@dataclass(frozen=True)
class Unit:
    """Sources that are read as one, and how the build compiles them."""

    sources: tuple[Path, ...]
    folder: Path
    compiler: str
    flags: tuple[str, ...]
    may_be_batched: bool
    checks: str = ""  # Added to those of .clang-tidy.


def run_on(unit: Unit, command: list[str]) -> subprocess.CompletedProcess[str]:
    """The command names the unit's last source and ends in flags. This brings in the others."""
    with tempfile.NamedTemporaryFile("w", suffix=".h") as prelude:
        for source in unit.sources[:-1]:
            prelude.write(f'#include "{source}"  // NOLINT(bugprone-suspicious-include)\n')
        prelude.flush()
        command = [*command, *unit.flags, "-include", prelude.name]
        result = subprocess.run(
            command, cwd=unit.folder, capture_output=True, text=True, check=False
        )
    result.stdout = result.stdout.replace(prelude.name, "")
    return result


def read_units(build: Path) -> dict[Path, Unit]:
    """A unit for each source on its own."""
    database = build / "compile_commands.json"
    if not database.exists():
        sys.exit(f"error: {database} does not exist.\nRun launch/test.sh first.")
    units: dict[Path, Unit] = {}
    for entry in json.loads(database.read_text()):
        file = Path(entry["file"]).resolve()
        if file.suffix != ".cpp":  # clang 14 cannot parse the headers of CUDA 12 as CUDA.
            continue
        compiler, *words = shlex.split(entry["command"])
        flags = tuple(words[: words.index("-o")])
        is_batch = file.parent == build.resolve() / "unity"
        for name in re.findall(r'"(.*)"', file.read_text()) if is_batch else [file.name]:
            source = real_path(file.parent, name)
            unit = Unit((source,), Path(entry["directory"]), compiler, flags, is_batch)
            units.setdefault(source, unit)
    return units


def in_batches(units: list[Unit]) -> list[Unit]:
    alike: dict[object, list[Unit]] = {}
    for unit in sorted(units, key=lambda unit: unit.sources):
        key = (unit.sources[0].parent, unit.flags) if unit.may_be_batched else unit
        alike.setdefault(key, []).append(unit)
    return [
        replace(members[0], sources=tuple(member.sources[0] for member in members))
        for members in alike.values()
    ]


def main_file_units(batch: Unit) -> list[Unit]:
    """Covers what a batch hides, in those of its sources that have anything to find."""
    return [
        replace(batch, sources=(source,), checks=MAIN_FILE_CHECKS)
        for source in batch.sources
        if len(batch.sources) > 1 and ALIAS_OR_USING.search(source.read_text())
    ]


@functools.cache
def real_path(folder: Path, name: str) -> Path:
    return (folder / name.replace("\\ ", " ")).resolve()


@functools.cache
def files_read_by(unit: Unit) -> tuple[Path, ...]:
    """The sources and their headers, with the links in build/include followed."""
    result = run_on(unit, [unit.compiler, "-M", "-MG", str(unit.sources[-1])])
    if result.returncode != 0:
        sys.exit(result.stderr)
    _target, *names = re.findall(r"(?:\\ |[^\s\\])+", result.stdout)
    return tuple(real_path(unit.folder, name) for name in names)


@functools.cache
def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.exists() else "missing"


@functools.cache
def tool_version() -> str:
    return subprocess.check_output([CLANG_TIDY, "--version"], text=True).partition("Host CPU")[0]


def fingerprint(unit: Unit) -> str:
    folders = [folder for folder in unit.sources[0].parents if folder.is_relative_to(PROJECT)]
    files = [*files_read_by(unit), *(folder / ".clang-tidy" for folder in folders)]
    parts = [tool_version(), unit.checks, *unit.flags, *CLANG_FLAGS]
    parts += [f"{file} {digest_of(file)}" for file in files]
    return hashlib.sha256("\n".join(parts).replace(str(PROJECT), "").encode()).hexdigest()


def users_of(headers: list[Path], units: dict[Path, Unit], chosen: list[Unit]) -> list[Unit]:
    """For each header that no chosen unit includes, a unit that does."""
    users: list[Unit] = []
    batches = in_batches(list(units.values()))
    for header in headers:
        namesakes = [unit for source, unit in units.items() if source.stem == header.stem]
        neighbours = [unit for source, unit in units.items() if source.parent == header.parent]
        candidates = [*chosen, *users, *namesakes, *neighbours, *batches]
        readers = (unit for unit in candidates if header in files_read_by(unit))
        user = next(readers, None) if header.suffix == ".h" else None
        if user is None:
            print(f"Not checked, as this build has no C++ that uses it: {os.path.relpath(header)}")
        elif user not in chosen + users:
            users.append(user)
    return users


def check(unit: Unit, cache: Path) -> str:
    """Returns "cached", "passed" or "failed"."""
    stamp = cache / fingerprint(unit)
    if stamp.exists():
        return "cached"
    command = [CLANG_TIDY, "--quiet", f"--checks={unit.checks}", str(unit.sources[-1])]
    result = run_on(unit, [*command, "--", *CLANG_FLAGS])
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
        given = [units[file] for file in files if file in units]
        batches = in_batches(given)
        # Choosing needs the sources' headers, and finding those is worth doing in parallel.
        list(pool.map(files_read_by, batches))
        users = users_of([file for file in files if file not in units], units, batches)
        # The largest go first, so that no core waits at the end.
        chosen = sorted(in_batches(given + users), key=lambda unit: -len(unit.sources))
        chosen += [unit for batch in chosen for unit in main_file_units(batch)]
        outcomes = list(pool.map(functools.partial(check, cache=arguments.cache), chosen))
    print(", ".join(f"{outcomes.count(kind)} {kind}" for kind in ("cached", "passed", "failed")))
    return 1 if "failed" in outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
