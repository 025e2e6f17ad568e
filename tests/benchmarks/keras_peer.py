"""Keras's side of a comparison. Its option is `xla`."""

import os
import sys
from typing import Any

import numpy
from networks import read_safetensors
from peers import own_problem, serve


def set_weights(model: Any, weights: dict[str, Any], prefix: str = "") -> None:
    for layer in model.layers:
        if hasattr(layer, "layers"):
            set_weights(layer, weights, f"{prefix}{layer.name}/")
            continue
        for variable in layer.weights:
            variable.assign(weights[f"{prefix}{layer.name}/{variable.name}"])


def main() -> None:
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    import keras
    import tensorflow

    if "fp32" not in sys.argv:
        sys.exit("Keras is compared in fp32 only.")
    problem = own_problem()
    model = keras.models.model_from_json(problem.model.read_text())
    set_weights(model, read_safetensors(problem.weights))
    model.compile("adam", problem.loss, jit_compile="xla" in sys.argv)
    *inputs, y = (tensorflow.constant(array) for array in numpy.load(problem.data).values())
    x = inputs if len(inputs) > 1 else inputs[0]
    first_loss = float(keras.ops.mean(keras.losses.get(problem.loss)(y, model(x))))
    # What `fit` calls, without its callbacks and its input pipeline.
    model.train_on_batch(x, y)
    step = tensorflow.function(model.train_step, jit_compile="xla" in sys.argv)
    serve(first_loss, lambda: float(step((x, y))["loss"]))


if __name__ == "__main__":
    main()
