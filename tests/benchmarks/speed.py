#!/usr/bin/env python3
"""Times whole Adam steps in trainer, PyTorch and Keras, in alternating runs on the same cores.

    python3 -m venv .venv && .venv/bin/pip install numpy torch tensorflow-cpu keras
    .venv/bin/python tests/benchmarks/speed.py [NETWORK]...

Every side starts from the same weights and batch, and must give the same loss. This is for the
CPU; launch/gpu-check.sh times a GPU.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from networks import CONTROLS, NETWORKS, Command, Problem, mpirun
from peers import Peer

LOOPBACK = ["env", "MASTER_ADDR=127.0.0.1", "MASTER_PORT=29517", "GLOO_SOCKET_IFNAME=lo"]
#: The library, its options and its ranks.
PEERS: dict[str, tuple[str, list[str], list[Command]]] = {
    "PyTorch": ("torch", [], [[]]),
    "PyTorch DDP": ("torch", [], [LOOPBACK, LOOPBACK]),
    "PyTorch compiled": ("torch", ["compile"], [[]]),
    "Keras": ("keras", [], [[]]),
    "Keras XLA": ("keras", ["xla"], [[]]),
}
USUAL_PEERS = ["PyTorch", "PyTorch DDP", "PyTorch compiled", "Keras"]
#: Gives the median of so many steps.
Side = Callable[[int], float]
Rates = dict[str, list[float]]


def trainer_sides(problem: Problem, arguments: argparse.Namespace) -> dict[str, Side]:
    def step_seconds(launcher: Command, flags: Command, steps: int) -> float:
        flags = ["--device", "cpu", "--precision", arguments.precision, *flags]
        return float(problem.train(launcher, flags, steps + 1)["median_step_seconds"])

    two_ranks = mpirun("-np", "2", "--bind-to", "none", "--oversubscribe")
    return {
        "trainer": partial(step_seconds, [], []),
        "trainer -np 2": partial(step_seconds, two_ranks, []),
    }


def compare(problem: Problem, arguments: argparse.Namespace) -> Rates:
    sides = trainer_sides(problem, arguments)
    loss = problem.first_loss(["--device", "cpu", "--precision", "fp32"])
    with ExitStack() as stack:
        for name in arguments.peers:
            library, options, launchers = PEERS[name]
            options = [*options, arguments.precision]
            peer = stack.enter_context(closing(Peer(library, problem, options, launchers)))
            if not math.isclose(peer.first_loss, loss, rel_tol=2e-5):
                sys.exit(f"{name} gives the loss {peer.first_loss}, and trainer {loss}.")
            sides[name] = peer.step_seconds
        steps = dict.fromkeys(sides, 3)
        rates: Rates = {name: [] for name in sides}
        for _ in range(arguments.rounds):
            for name, side in sides.items():
                seconds = side(steps[name])
                steps[name] = max(3, round(arguments.seconds / seconds))
                rates[name].append(problem.batch / seconds)
    return rates


def report(network: str, rates: Rates) -> float:
    """Returns the median ratio of trainer, as one process, to the best peer."""
    medians = {name: statistics.median(values) for name, values in rates.items()}
    best = max((name for name in rates if not name.startswith("trainer")), key=medians.__getitem__)
    ratios = [ours / theirs for ours, theirs in zip(rates["trainer"], rates[best], strict=True)]
    ratio = statistics.median(ratios)
    print(f"{network}: {ratio:.2f}x {best} ({min(ratios):.2f} to {max(ratios):.2f})")
    for name, values in rates.items():
        print(f"  {name:18}{medians[name]:9.1f} samples/s ({min(values):.1f} to {max(values):.1f})")
    sys.stdout.flush()
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("networks", nargs="*", help=", ".join(NETWORKS | CONTROLS))
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=USUAL_PEERS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each side in each round")
    parser.add_argument("--json", type=Path, help="also write every rate to this file")
    arguments = parser.parse_args()

    results: dict[str, Rates] = {}
    ratios = []
    for network in arguments.networks or [*NETWORKS, *CONTROLS]:
        with tempfile.TemporaryDirectory() as folder:
            results[network] = compare(Problem.create(network, Path(folder)), arguments)
        ratio = report(network, results[network])
        ratios += [ratio] if network in NETWORKS else []
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1))
    if ratios:
        print(f"Geometric mean of {len(ratios)}: {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
