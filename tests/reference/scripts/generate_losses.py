#!/usr/bin/env python3
"""Records what Keras 3 makes of each loss, metric and formula, in losses.json and two_outputs.h5.

    python3 -m venv .venv && .venv/bin/pip install tensorflow-cpu keras pyyaml
    .venv/bin/python tests/reference/scripts/generate_losses.py

Names and arguments go to Keras as they are written, and a formula goes to Python's eval.
"""

import json
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy
import tensorflow as tf
import yaml
from keras import ops

FOLDER = Path(__file__).parents[1] / "keras_files"
RANDOM = numpy.random.default_rng(4)
SHAPE = (4, 5, 3)
ROWS = SHAPE[:-1]


def normal(shape: tuple[int, ...]) -> Any:
    return RANDOM.normal(size=shape).round(3).astype("f4")


def chance(shape: tuple[int, ...], share: float = 0.5) -> Any:
    return (RANDOM.random(shape) < share).astype("f4")


LABELS = RANDOM.integers(3, size=ROWS).astype("f4")
X = 1.5 * normal(SHAPE)
WEIGHTS = (0.2 + 2 * RANDOM.random(ROWS)).round(2).astype("f4")
MASK = chance(ROWS, 0.7)
# What goes into the last activation, that activation, and the targets.
SETS = {
    "labels": (X, "softmax", LABELS),
    "label_logits": (X, "linear", LABELS),
    "with_ignored": (X, "softmax", numpy.where(chance(ROWS, 0.3), 255, LABELS)),
    "one_hot": (X, "softmax", numpy.eye(3, dtype="f4")[LABELS.astype(int)]),
    "one_hot_logits": (X, "linear", numpy.eye(3, dtype="f4")[LABELS.astype(int)]),
    "tags": (X, "sigmoid", chance(SHAPE)),
    "tag_logits": (X, "linear", chance(SHAPE)),
    "yes_no": (X[..., :1], "sigmoid", chance((*ROWS, 1))),
    "table_tags": (X.reshape(20, 3), "sigmoid", chance((20, 3))),
    "table_classes": (X.reshape(20, 3), "softmax", numpy.eye(3)[LABELS.astype(int).ravel()]),
    "values": (X, "linear", normal(SHAPE)),
    "amounts": (abs(X) + 0.1, "linear", abs(normal(SHAPE))),
    "distances": (abs(X[..., :1]), "linear", chance((*ROWS, 1))),
}

# Each line: the data, the spelling, and whether sample weights or a mask come with it.
LOSSES = """
- [labels, SparseCategoricalCrossentropy]
- [labels, SparseCategoricalCrossentropy, weights, mask]
- [labels, {SparseCategoricalCrossentropy: {reduction: sum}}, weights]
- [labels, {SparseCategoricalCrossentropy: {reduction: mean_with_sample_weight}}, weights]
- [label_logits, {SparseCategoricalCrossentropy: {from_logits: true, label_smoothing: 0.1}}]
- [with_ignored, {SparseCategoricalCrossentropy: {ignore_class: 255}}, weights]
- [with_ignored, {SparseCategoricalCrossentropy: {ignore_class: 255}}, mask]
- [with_ignored, {SparseCategoricalFocalCrossentropy: {ignore_class: 255, gamma: 1.5}}]
- [one_hot, {CategoricalCrossentropy: {label_smoothing: 0.2}}, weights]
- [one_hot, {CategoricalFocalCrossentropy: {alpha: [0.2, 0.5, 0.9], label_smoothing: 0.1}}]
- [one_hot_logits, {CategoricalFocalCrossentropy: {from_logits: true}}, weights, mask]
- [tags, {BinaryCrossentropy: {label_smoothing: 0.1}}, mask]
- [tags, BinaryFocalCrossentropy]
- [tag_logits, {BinaryFocalCrossentropy: {from_logits: true, apply_class_balancing: true,
                                          gamma: 1.5, label_smoothing: 0.1}}, weights]
- [yes_no, Dice]
- [yes_no, Dice, weights]
- [yes_no, {Dice: {reduction: sum}}]
- [one_hot, {Dice: {axis: [1, 2]}}]
- [one_hot, {Dice: {axis: [0, 1]}}]
- [tags, {Tversky: {alpha: 0.3, beta: 0.7}}]
- [tags, {Tversky: {axis: 1}}]
- [values, MeanSquaredError, weights, mask]
- [values, MeanAbsoluteError, weights]
- [values, {MeanAbsoluteError: {reduction: sum}}]
- [values, {Huber: {delta: 0.7}}]
- [values, LogCosh]
- [values, CosineSimilarity]
- [values, MeanAbsolutePercentageError]
- [amounts, MeanSquaredLogarithmicError]
- [amounts, Poisson]
- [one_hot, KLDivergence]
- [tag_logits, Hinge]
- [tag_logits, SquaredHinge]
- [one_hot_logits, CategoricalHinge]
- [distances, {Contrastive: {margin: 1.5}}]
- [tags, [BinaryCrossentropy, {Dice: {weight: 0.5}}], weights]
- [values, {Expression: {formula: "ops.abs(y_true - y_pred) * (1 + 4 * y_true)"}}, weights]
- [tags, {Expression: {formula: "ops.square(y_pred - ops.mean(y_pred, axis=0)) * y_true"}}]
"""

METRICS = """
- [labels, SparseCategoricalAccuracy]
- [labels, SparseCategoricalAccuracy, mask]
- [labels, {SparseCategoricalAccuracy: {weighted: true}}, weights]
- [one_hot, CategoricalAccuracy]
- [tags, {BinaryAccuracy: {threshold: 0.3}}]
- [labels, {SparseTopKCategoricalAccuracy: {k: 2}}]
- [one_hot, {TopKCategoricalAccuracy: {k: 2}}]
- [tags, Precision]
- [tags, {Recall: {thresholds: 0.7, weighted: true}}, weights]
- [table_classes, {Precision: {top_k: 2}}]
- [table_classes, {Recall: {top_k: 1, class_id: 2}}]
- [table_tags, {Precision: {class_id: 1, thresholds: [0.4]}}]
- [tags, TruePositives]
- [tags, FalseNegatives]
- [yes_no, AUC]
- [tags, {AUC: {curve: PR}}]
- [tags, {AUC: {curve: PR, summation_method: majoring, num_thresholds: 7}}]
- [tags, {AUC: {summation_method: minoring, thresholds: [0.6, 0.1, 0.3]}}]
- [tag_logits, {AUC: {from_logits: true, num_thresholds: 20}}]
- [table_tags, {AUC: {multi_label: true, num_labels: 3}}]
- [labels, {MeanIoU: {num_classes: 3, sparse_y_pred: false}}]
- [labels, {IoU: {num_classes: 3, target_class_ids: [0, 2], sparse_y_pred: false}}]
- [with_ignored, {MeanIoU: {num_classes: 4, ignore_class: 255, sparse_y_pred: false}}]
- [one_hot, {OneHotMeanIoU: {num_classes: 3, ignore_class: 0}}]
- [one_hot, {OneHotIoU: {num_classes: 3, target_class_ids: [1]}}]
- [tags, {BinaryIoU: {threshold: 0.4}}]
- [values, MeanAbsoluteError]
- [values, {MeanSquaredError: {weighted: true}}, weights]
- [values, RootMeanSquaredError]
- [values, CosineSimilarity]
- [tags, BinaryCrossentropy]
"""

X2 = normal((4, 1, 3))
# Of X and X2.
FORMULAS = [
    "-x1 ** 2 / 255 + 2 ** -x2 - 1e-1 * (x1 - -x2)",
    "x1 // 0.7 + x1 % 0.7 + ops.ceil(x1) - ops.round(x1) * ops.trunc(x2) + ops.sign(x2) * x1",
    "ops.where((x1 > 0) & ~(x2 >= 0.5) | (x1 <= -2), ops.tanh(x1), ops.minimum(x1, x2))",
    "ops.clip(x1, -1, 0.5) * ops.sigmoid(x2) + ops.relu(x1) + ops.softplus(x1) * ops.sin(x2)",
    "ops.log(ops.abs(x1) + 1) + ops.log1p(ops.exp(x1)) + ops.rsqrt(1 + ops.square(x2))",
    "ops.divide_no_nan(x2, ops.relu(x1)) + ops.stop_gradient(x1) * ops.cos(x1)",
    "ops.cast(x1 > 0, 'float32') * x1 - ops.array([103.9, -116.8, 0.5]) + ops.ones_like(x2)",
    "ops.sum(x1, axis=1) * ops.max(x1, 1) - ops.min(x1, axis=[1, -1])[:, None]",
    "(x1 - ops.mean(x1, axis=(1, 2), keepdims=True)) / ops.std(x1, axis=1, keepdims=True)",
    "ops.var(x1, axis=-1) + ops.logsumexp(x1, axis=2) + tf.norm(x1 - x2, axis=-1)",
    "ops.softmax(x1) + ops.softmax(x1, axis=1) + ops.log_softmax(x1)",
    "tf.math.l2_normalize(x1, axis=[1, 2]) + ops.normalize(x1)",
    "ops.cast(ops.argmax(x1, axis=1), 'float32') * x1[:, -1, :]",
    "x1[:, 1:-1, ::2] * x1[:, ::-2, 1:] + x1[:, 3:0:-1, 0, None] + x1[..., :99][:, -3:, :2]",
    "ops.concatenate([x1, x2, ops.flip(x1, axis=1)], axis=1)",
    "ops.stack([x1[..., 0], x1[..., 2]], axis=-1)",
    "ops.reshape(ops.transpose(x1, [0, 2, 1]), (-1, 15))",
    "ops.expand_dims(ops.squeeze(x2, axis=1), -1) * x2",
]


def listed(values: Any) -> list[float]:
    return [float(f"{value:.7g}") for value in numpy.ravel(values)]


def name_and_arguments(spelling: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(spelling, str):
        return spelling, {}
    ((name, arguments),) = spelling.items()
    return name, dict(arguments)


def contrastive(margin: float) -> Any:
    return lambda same, d: ops.mean(same * d**2 + (1 - same) * ops.relu(margin - d) ** 2, axis=-1)


def loss_of(spelling: Any, y_true: Any, y_pred: Any, weights: Any) -> Any:
    if isinstance(spelling, list):
        return sum(loss_of(term, y_true, y_pred, weights) for term in spelling)
    name, arguments = name_and_arguments(spelling)
    factor = arguments.pop("weight", 1)
    if name in ("Expression", "Contrastive"):
        function = (
            contrastive(**arguments)
            if name == "Contrastive"
            else eval(f"lambda y_true, y_pred: ops.mean({arguments['formula']}, axis=-1)")
        )
        loss = keras.src.losses.LossFunctionWrapper(function)
    else:
        loss = getattr(keras.losses, name)(**arguments)
    return factor * loss(y_true, y_pred, weights)


def prepare(data: str, extras: tuple[str, ...], x: Any) -> tuple[Any, Any, Any]:
    _, activation, y = SETS[data]
    y_pred = keras.activations.get(activation)(x * 1)
    if "mask" in extras:
        y_pred._keras_mask = tf.constant(MASK > 0)
    return tf.constant(y, "float32"), y_pred, WEIGHTS if "weights" in extras else None


def loss_case(data: str, spelling: Any, *extras: str) -> dict[str, Any]:
    x = tf.Variable(SETS[data][0])
    with tf.GradientTape() as tape:
        value = loss_of(spelling, *prepare(data, extras, x))
    results = {"value": listed(value)[0], "gradient": listed(tape.gradient(value, x))}
    return {"data": data, "loss": spelling, "with": extras, **results}


def metric_case(data: str, spelling: Any, *extras: str) -> dict[str, Any]:
    name, arguments = name_and_arguments(spelling)
    arguments.pop("weighted", None)
    metric = getattr(keras.metrics, name)(**arguments)
    y_true, y_pred, weights = prepare(data, extras, tf.constant(SETS[data][0]))
    if weights is not None and name == "Recall":
        weights = weights[..., None]
    if "mask" in extras:
        # Keras takes the mean of each sample's mean. These rows are samples, so each counts once.
        y_true, y_pred = y_true[MASK > 0], y_pred[MASK > 0]
    metric.update_state(y_true, y_pred, weights)
    return {"data": data, "metric": spelling, "with": extras, "value": listed(metric.result())[0]}


def formula_case(formula: str) -> dict[str, Any]:
    x1, x2 = tf.Variable(X), tf.Variable(X2)
    with tf.GradientTape() as tape:
        y = eval(formula, globals(), {"x1": x1 * 1, "x2": x2 * 1})
        ramp = ops.sum(ops.ravel(y) * ops.arange(ops.size(y), dtype="float32"))
    gradient = tape.gradient(ramp, x1, unconnected_gradients="zero")
    return {
        "formula": formula,
        "shape": list(y.shape),
        "values": listed(y),
        "gradient": listed(gradient),
    }


def write_cases() -> None:
    def array(values: Any) -> dict[str, Any]:
        return {"shape": values.shape, "values": listed(values)}

    parts = {
        "weights_and_mask": [array(WEIGHTS), array(MASK)],
        "formula_inputs": [array(X), array(X2)],
        "data": [
            {"name": name, "x": array(x), "activation": activation, "y": array(y)}
            for name, (x, activation, y) in SETS.items()
        ],
        "losses": [loss_case(*line) for line in yaml.safe_load(LOSSES)],
        "metrics": [metric_case(*line) for line in yaml.safe_load(METRICS)],
        "formulas": [formula_case(formula) for formula in FORMULAS],
    }
    blocks = [
        f'"{name}": [\n' + ",\n".join(json.dumps(item) for item in items) + "]"
        for name, items in parts.items()
    ]
    (FOLDER / "losses.json").write_text("{" + ",\n".join(blocks) + "}\n")


def write_fit() -> None:
    """The job two_outputs.yaml."""
    keras.utils.clear_session()
    keras.utils.set_random_seed(4)
    image = keras.Input((5, 4, 2))
    features = keras.layers.Conv2D(3, 3, padding="same", activation="tanh", name="features")(image)
    mask = keras.layers.Conv2D(1, 1, activation="sigmoid", name="mask")(features)
    pooled = keras.layers.GlobalAveragePooling2D()(features)
    kind = keras.layers.Dense(3, activation="softmax", name="kind")(pooled)
    model = keras.Model(image, [mask, kind])
    model.compile(
        keras.optimizers.SGD(0.3, momentum=0.5),
        loss=[
            lambda t, p: 0.5 * keras.losses.binary_crossentropy(t, p) + keras.losses.dice(t, p),
            "sparse_categorical_crossentropy",
        ],
        loss_weights=[1, 0.3],
        metrics=[
            [keras.metrics.BinaryIoU(), "AUC", keras.metrics.Recall(0.4)],
            ["accuracy"],
        ],
    )
    x = normal((18, 5, 4, 2))
    y = [(x[..., :1] > 0.3).astype("f4"), RANDOM.integers(3, size=18)]
    with h5py.File(FOLDER / "two_outputs.h5", "w", libver=("v110", "v110")) as file:
        file.attrs["trainer_checkpoint_version"] = 1
        file.update({"x": x, "mask": y[0], "kind": y[1]})
        file.update({f"weights/{w.path}": w.numpy() for w in model.weights})
        fitted = model.fit(x, y, 8, epochs=2, verbose=0, validation_data=(x, y), shuffle=False)
        file.update({f"trained/{w.path}": w.numpy() for w in model.weights})
        file.update({f"history/{name}": values for name, values in fitted.history.items()})


if __name__ == "__main__":
    write_cases()
    write_fit()
