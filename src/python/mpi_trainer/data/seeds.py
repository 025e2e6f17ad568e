"""Random numbers in worker processes.

A forked worker starts with a copy of each generator, so all workers would draw the same numbers,
and the same again in each epoch. Each generator is therefore seeded anew for every piece of work,
which also makes the draws independent of the number of workers.
"""

import gc
import pickle
import random
import sys
import zlib
from typing import Any

import numpy as np


class Generators:
    """All of the script's random number generators."""

    def __init__(self) -> None:
        shared = (random.random.__self__, np.random.random.__self__)  # type: ignore[attr-defined]
        kinds = {random.Random, np.random.RandomState, np.random.Generator}
        # Generators that were seeded differently must stay different.
        self._salted = [(generator, 0) for generator in shared] + [
            (found, zlib.crc32(pickle.dumps(found)))
            for found in gc.get_objects()
            if type(found) in kinds and not any(found is generator for generator in shared)
        ]

    def seed(self, *place: int) -> None:
        for generator, salt in self._salted:
            _seed(generator, _mixed(salt, *place))
        if "torch" in sys.modules:
            sys.modules["torch"].default_generator.manual_seed(_mixed(1, *place))


def _mixed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed)
