"""Runs the program under test, and reads back what its loader gives the model."""

import json
import os
import subprocess
from pathlib import Path

import h5py
import numpy as np

PROGRAM = Path(os.environ["TRAINER_PROGRAM"])


def start(*words, program=PROGRAM, ranks=1):
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-np", ranks]
    words = list(words)
    if "--model" in words and isinstance(words[place := words.index("--model") + 1], list):
        Path("model.yaml").write_text(json.dumps(words[place]))
        words[place] = "model.yaml"
    command = [*(launcher if ranks > 1 else []), program, *words]
    command = [
        json.dumps(word) if isinstance(word, (dict, list)) else str(word) for word in command
    ]
    variables = {k: v for k, v in os.environ.items() if program == PROGRAM or "CUDA_VIS" not in k}
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)


def trainer(*words, **launch):
    done = start(*words, **launch)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*words):
    done = start(*words)
    assert done.returncode == 2, done.stderr
    return done.stderr


def weights_of(run, layer, name):
    with h5py.File(f"{run}/last.h5") as file:
        return file[f"weights/{layer}/{name}"][()]


def batch_of(data, shape, *flags, count=1):
    """The first `count` samples as the model gets them, each in its own column of one SGD step.

    The data's targets are `count` one-hot rows. Returns the inputs, and the sum of the targets.
    """
    dense = {"Dense": {"units": count, "kernel_initializer": "zeros", "name": "probe"}}
    loss = {"Expression": {"formula": f"-{count} * sum(y_true * y_pred, axis=-1)"}}
    trainer(
        *("--model", [{"Input": {"shape": list(shape)}}, "Flatten", dense], "--data", data),
        *("--loss", loss, "--optimizer", "sgd", "--learning-rate", 1, "--batch-size", count),
        *("--out", "probe", "--overwrite", "--threads", 1, "--cache-size", 0, *flags),
    )
    inputs = weights_of("probe", "probe", "kernel").T.reshape(count, *shape)
    return inputs, weights_of("probe", "probe", "bias")


def augmented(image, transforms, shape=None, count=1, flags=()):
    """`count` draws of these transforms on one image."""
    np.savez("copies.npz", x=np.stack([image] * count), y=np.eye(count, dtype=np.float32))
    flags = ["--augment", transforms, "--output-kind", "values", *flags]
    return batch_of("copies.npz", shape or image.shape, *flags, count=count)[0]
