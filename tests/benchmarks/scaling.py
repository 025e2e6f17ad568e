#!/usr/bin/env python3
"""Measures what more ranks and hosts gain, and what starting, saving and sharing cost.

    .venv/bin/python tests/benchmarks/scaling.py [ranks|hosts|wire|model|start|saving|sharing]...

It needs what speed.py needs, and two idle cores. `hosts`, `wire` and `model` also need root: their
hosts are network namespaces, on a link of 1 Gbit/s.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from networks import NETWORKS, TRAINER, Command, Problem, mpirun, nearest, output_of
from peers import Peer

CORES = [str(core) for core in sorted(os.sched_getaffinity(0))[:2]]
ONE_THREAD = ["--device", "cpu", "--threads", "1"]
ROUNDS = 5
#: The batch of one rank.
OVER_THE_LINK = {"unet": 4, "vgg": 64}


def pinned(hosts: list[str]) -> list[str]:
    """Each rank on a core of its own."""
    script = f'set -- $(echo {" ".join(CORES)} | cut -d" " -f$((PMIX_RANK + 1))) "$@"; '
    return [*mpirun(*hosts), "sh", "-c", script + 'exec taskset -c "$@"', "sh"]


def step_seconds(problem: Problem, launcher: Command, steps: int, flags: Command = ()) -> float:
    return float(problem.train(launcher, [*ONE_THREAD, *flags], steps)["median_step_seconds"])


def in_turns(sides: dict[str, Callable[[], float]]) -> dict[str, list[float]]:
    results: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(ROUNDS):
        for name, side in sides.items():
            results[name].append(side())
    return results


def ratio(above: list[float], below: list[float], factor: float = 1) -> str:
    each = [factor * a / b for a, b in zip(above, below, strict=True)]
    return f"{statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})"


def ranks(folder: Path) -> None:
    """Two ranks against one, with the same batch for each, and what two unrelated runs reach."""
    for name, (_, batch) in NETWORKS.items():
        both = Problem.create(name, folder)
        halves = [Problem.create(name, folder / core, batch // 2) for core in CORES]
        alone: list[Command] = [["taskset", "-c", core] for core in CORES]
        steps = max(6, round(1 / step_seconds(halves[0], alone[0], 2)))
        seconds = in_turns(
            {
                "one": partial(step_seconds, halves[0], alone[0], steps),
                "two": partial(step_seconds, both, pinned(["-np", "2"]), steps),
                "apart": partial(slower_of, halves, alone, steps),
            }
        )
        print(
            f"{name}: two ranks are {ratio(seconds['one'], seconds['two'], 2)} times as fast,"
            f" and two unrelated runs {ratio(seconds['one'], seconds['apart'], 2)}"
        )


def slower_of(problems: list[Problem], launchers: list[Command], steps: int) -> float:
    with ThreadPoolExecutor() as pool:
        return max(pool.map(partial(step_seconds, steps=steps), problems, launchers))


def beside_hosts(part: str) -> bool:
    """Runs that part again beside two hosts, unless this is that run."""
    if "ON_HOST" not in os.environ:
        script = nearest("cluster/on_hosts.sh")
        print(
            output_of([script, 2, sys.executable, __file__, part], {"HOSTS_RATE": "1gbit"}), end=""
        )
    return "ON_HOST" in os.environ


def hosts(folder: Path) -> None:
    if not beside_hosts("hosts"):
        return
    gloo = ["env", "MASTER_ADDR=10.77.0.1", "MASTER_PORT=29517", "GLOO_SOCKET_IFNAME=eth0"]
    launchers: list[Command] = [
        ["ip", "netns", "exec", f"n{rank + 1}", "taskset", "-c", core, *gloo]
        for rank, core in enumerate(CORES)
    ]
    for name, share in OVER_THE_LINK.items():
        problem = Problem.create(name, folder, 2 * share)
        with closing(Peer("torch", problem, [], launchers)) as peer:
            seconds = in_turns(
                {
                    "one": partial(step_seconds, problem, pinned(["-H", "n1:2"]), 6),
                    "two": partial(step_seconds, problem, pinned(["-H", "n1,n2"]), 6),
                    "DDP": partial(peer.step_seconds, 3),
                }
            )
        print(
            f"{name}: two hosts have {ratio(seconds['one'], seconds['two'])} of the speed of one,"
            f" and {ratio(seconds['DDP'], seconds['two'])} of DDP's"
        )


def wire(folder: Path) -> None:
    """Gradients in bf16, at a batch so small that the link is the limit."""
    if not beside_hosts("wire"):
        return
    on = partial(step_seconds, Problem.create("vgg", folder, 32), steps=12)
    sides: dict[str, Callable[[], float]] = {"one": partial(on, pinned(["-H", "n1:2"]))}
    for name in ("fp32", "bf16"):
        sides[name] = partial(on, pinned(["-H", "n1,n2"]), flags=["--gradient-precision", name])
    seconds = in_turns(sides)
    for name in ("fp32", "bf16"):
        print(f"{name}: two hosts have {ratio(seconds['one'], seconds[name])} of the speed of one")


def modelled(compute: float, size: float, count: int, bandwidth: float, latency: float) -> float:
    """A step's seconds. Sums run beside backward, which is two thirds of the computing."""
    sums = 2 * (count - 1) * (size / count / bandwidth + latency)
    return max(compute, compute / 3 + sums)


def model(folder: Path) -> None:
    """Checks the model from where the link hides to where it dominates, and then applies it."""
    if not beside_hosts("model"):
        return
    for name, share in [*OVER_THE_LINK.items(), ("vgg", 16), ("vgg", 4)]:
        problem = Problem.create(name, folder, 2 * share)
        size = 4 * json.loads(output_of([TRAINER, "plan", "--json", *problem.flags]))["parameters"]
        sides = {on: pinned(["-H", on]) for on in ("n1:2", "n1,n2")}
        seconds = in_turns({on: partial(step_seconds, problem, sides[on], 6) for on in sides})
        one, two = map(statistics.median, seconds.values())
        estimate = modelled(one, size, 2, 1e9 / 8, 20e-6)
        print(f"{name} at {share}: {one:.3f} s on one host, {two:.3f} on two, model {estimate:.3f}")
    print("Estimates for 102 MB of gradients and 0.1 s of computing, as a share of linear scaling:")
    for gigabits, latency in ((10, 20e-6), (25, 20e-6), (100, 5e-6)):
        shares = [0.1 / modelled(0.1, 102e6, n, gigabits * 1e9 / 8, latency) for n in (8, 64, 512)]
        print(f"  {gigabits} Gbit/s, 8, 64 and 512 GPUs:", *(f"{share:.0%}" for share in shares))


def sharing(folder: Path) -> None:
    """trainer's short spins against libgomp's own, on idle cores and beside a busy process."""
    on_both = ["taskset", "-c", ",".join(CORES)]
    long_spins = [*on_both, "env", "GOMP_SPINCOUNT=300000"]

    def seconds(problem: Problem, launcher: Command, steps: int) -> float:
        return float(problem.train(launcher, ["--device", "cpu"], steps)["median_step_seconds"])

    def gain(problem: Problem, steps: int) -> str:
        sides = {"long": long_spins, "short": on_both}
        times = in_turns({name: partial(seconds, problem, sides[name], steps) for name in sides})
        return ratio(times["long"], times["short"])

    for name in NETWORKS:
        problem = Problem.create(name, folder)
        steps = max(4, round(0.5 / seconds(problem, on_both, 2)))
        idle = gain(problem, steps)
        with subprocess.Popen([*on_both, sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                print(f"{name}: {idle} times as fast when idle, {gain(problem, steps)} when not")
            finally:
                neighbour.kill()


def start(folder: Path) -> None:
    """The whole of a run with a single step, once the data is unpacked in the cache."""
    data = os.environ.get("TRAINER_FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
    job: Command = [TRAINER, nearest("examples/fashion-mnist/job.yaml"), "--data", data]
    flags: Command = ["--validation", data, "--max-steps", 1, "--cache-dir", folder / "cache"]
    for title, launcher in (("cold", []), ("alone", []), ("two ranks", mpirun("-np", "2"))):
        began = time.time()
        output_of([*launcher, *job, *flags, "--out", folder / "run", "--overwrite"])
        # The event file is begun just before the first step, and its first record says when.
        first = next((folder / "run/tensorboard").iterdir()).read_bytes()[13:21]
        print(f"{title}: {memoryview(first).cast('d')[0] - began:.2f} s to the first step")


def saving(folder: Path) -> None:
    """What a checkpoint takes from the steps beside it, against a run without any."""
    problem = Problem.create("ResNet50", folder, 2)
    steps, saves = 40, 4

    def seconds(flags: Command) -> float:
        """Beyond the median step, so that a drift in the machine's speed cancels."""
        summary = problem.train([], ["--device", "cpu", *flags], steps)
        return float(summary["ranks"][0]["wall_seconds"] - steps * summary["median_step_seconds"])

    runs = in_turns(
        {
            "without": partial(seconds, []),
            "with": partial(seconds, ["--checkpoint-every", steps // (saves + 1)]),
        }
    )
    costs = [(a - b) / saves for a, b in zip(runs["with"], runs["without"], strict=True)]
    cost = statistics.median(costs)
    print(
        f"A checkpoint costs {cost:.2f} s ({min(costs):.2f} to {max(costs):.2f}),"
        f" or {cost / 60:.1%} at one a minute"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ranks, hosts, wire, model, start, saving, sharing)}
    for wanted in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[wanted](Path(temporary))
        sys.stdout.flush()
