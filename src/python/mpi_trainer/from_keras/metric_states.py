"""Metrics that add up state in `update_state`. trainer measures what a batch adds to each variable,
and the metric's own `result` then makes a score of the totals."""

from contextlib import ExitStack
from typing import Any

import numpy as np

from mpi_trainer.data.batch import to_numpy
from mpi_trainer.errors import TrainerError
from mpi_trainer.framework import Scores
from mpi_trainer.from_keras.backends import backend_of, new_trace
from mpi_trainer.from_keras.eager import to_tensor
from mpi_trainer.from_keras.library import attribute, is_keras_3
from mpi_trainer.tracing import terms
from mpi_trainer.tracing.formulas import loss_formula, tracing

_MOST_NUMBERS = 128


class MetricState:
    def __init__(self, keras: Any, metric: Any, prefix: str) -> None:
        self._keras = keras
        self._metric = metric
        self._name = metric.name.removeprefix(prefix)
        self._prefix = prefix

    def trace(self, output: Any) -> list[dict[str, Any]]:
        """An Expression for each number of the state."""
        if backend_of(self._keras) != "tensorflow":
            raise TrainerError("it keeps state, which is traced only on the TensorFlow back end.")
        self._require_sums(output)
        variables = self._metric.variables
        # From zeros, what is assigned is what is added.
        trace = new_trace(
            self._keras, variables, lambda v: np.zeros(tuple(v.shape), np.float32), True
        )
        added = {id(v): terms.as_term(np.zeros(tuple(v.shape))) for v in variables}

        def update() -> None:
            with ExitStack() as stack:
                for inner in self._inner_metrics():
                    stack.enter_context(attribute(inner, "update_state", _counting_for(inner)))
                self._metric.update_state(*output.tensors(trace, False))

        with tracing():
            trace.run(update)
            for variable, op in trace.assignments():
                added[id(variable)] = terms.elementwise(
                    "{0} + {1}", added[id(variable)], trace.read(op.inputs[1])
                )
            means = [
                terms.elementwise(
                    "{0} / {1}", terms.index(terms.reshape(total, [-1]), i), terms.batch_size()
                )
                for total in added.values()
                for i in range(int(np.prod(total.shape)))
            ]
            return [
                {"formula": loss_formula(mean), "name": f"{self._name}:{i}", **output.arguments()}
                for i, mean in enumerate(means)
            ]

    def complete(self, scores: Scores, part: str, samples: int) -> Scores:
        name = part + self._prefix + self._name
        means = [value for key, value in scores.items() if key.startswith(f"{name}:")]
        if not means:
            return scores
        for variable in self._metric.variables:
            size = int(np.prod(variable.shape))
            totals, means = np.reshape(means[:size], variable.shape) * samples, means[size:]
            dtype = np.dtype(getattr(variable.dtype, "name", variable.dtype))
            variable.assign((totals if dtype.kind == "f" else totals.round()).astype(dtype))
        result = to_numpy(self._metric.result())
        self._metric.reset_state()
        others = {key: value for key, value in scores.items() if not key.startswith(f"{name}:")}
        return {**others, name: float(result.mean())}

    def _inner_metrics(self) -> list[Any]:
        return [
            x for x in vars(self._metric).values() if type(x).__name__ in ("Precision", "Recall")
        ]

    def _require_sums(self, output: Any) -> None:
        target = output.target.astype(np.float32) if is_keras_3(self._keras) else output.target
        target = target if target.ndim > 1 or is_keras_3(self._keras) else target[:, None]
        states = []
        self._metric.reset_state()
        for _ in range(2):
            self._metric.update_state(to_tensor(self._keras, target), output.output)
            states.append(np.array([x for v in self._metric.variables for x in to_numpy(v).flat]))
        self._metric.reset_state()
        if not 0 < states[0].size <= _MOST_NUMBERS or not np.allclose(
            states[1], 2 * states[0], 1e-4
        ):
            raise TrainerError(
                f"its state is not made of 1 to {_MOST_NUMBERS} sums over the batches."
            )


def _counting_for(metric: Any) -> Any:
    """Keras's own code for Precision and Recall moves the batch axis."""
    import tensorflow as tf

    if metric.top_k or len(metric.thresholds) > 1:
        raise TrainerError(f"its {type(metric).__name__} has top_k, or several thresholds.")

    def update_state(y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        is_true = tf.cast(
            tf.not_equal(tf.reshape(tf.cast(y_true, "float32"), y_pred.shape), 0), "float32"
        )
        is_found = tf.cast(tf.cast(y_pred, "float32") > metric.thresholds[0], "float32")
        if metric.class_id is not None:
            is_true, is_found = is_true[..., metric.class_id], is_found[..., metric.class_id]
        for name, hits in (
            ("true_positives", is_true * is_found),
            ("false_positives", (1 - is_true) * is_found),
            ("false_negatives", is_true * (1 - is_found)),
        ):
            if hasattr(metric, name):
                getattr(metric, name).assign_add(tf.reshape(tf.reduce_sum(hits), [1]))

    return update_state
