"""The compiled losses and metrics. Keras's own keep their names, and the user's become formulas."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from mpi_trainer.data.batch import Array, leaves
from mpi_trainer.errors import TrainerError
from mpi_trainer.framework import Scores
from mpi_trainer.from_keras.backends import new_trace
from mpi_trainer.from_keras.library import is_keras_3, is_keras_own
from mpi_trainer.from_keras.metric_states import MetricState
from mpi_trainer.tracing import terms
from mpi_trainer.tracing.formulas import loss_formula, tracing
from mpi_trainer.tracing.terms import BATCH, Kind, Term

_WRAPPERS = ("LossFunctionWrapper", "MeanMetricWrapper")
_MEASURED_IN_PARTS = ("F1Score", "FBetaScore", "R2Score")


def compiled(keras: Any, model: Any, what: str) -> Any:
    """The argument of `compile` with that name."""
    part = "loss" if what.startswith("loss") else "metrics"
    holder = getattr(model, f"_compile_{part}" if is_keras_3(keras) else f"compiled_{part}", None)
    return getattr(
        holder,
        "_user_losses" if what == "loss" and not is_keras_3(keras) else f"_user_{what}",
        None,
    )


def by_output(given: Any, names: list[str], is_list_for_all: bool = False) -> list[Any]:
    if isinstance(given, dict):
        return [given.get(name) for name in names]
    is_list = isinstance(given, list | tuple)
    if is_list and len(given) == len(names) and not is_list_for_all:
        return list(given)
    return [given] * len(names)


class Objective:
    """For the outputs that have a loss. `outputs` and `targets` are those of a few samples."""

    def __init__(
        self,
        keras: Any,
        model: Any,
        names: list[str],
        outputs: list[Any],
        targets: list[Array | None],
    ) -> None:
        self._keras = keras
        self._states: list[MetricState] = []
        self.config: dict[str, list[Any]] = {
            "loss": [],
            "loss_weights": [],
            "metrics": [],
            "weighted_metrics": [],
        }
        given = {what: compiled(keras, model, what) for what in self.config}
        for what in ("metrics", "weighted_metrics"):
            is_flat = not any(isinstance(item, list | tuple) for item in given[what] or [])
            given[what] = by_output(
                given[what], names, is_flat and (len(names) == 1 or not is_keras_3(keras))
            )
        losses, weights = by_output(given["loss"], names), by_output(given["loss_weights"], names)
        for k, name in enumerate(names):
            if losses[k] is None:
                continue
            output = _Output(keras, outputs[k], targets[k])
            prefix = f"{name}_" if sum(loss is not None for loss in losses) > 1 else ""
            self.config["loss"].append(self._loss(losses[k], output))
            self.config["loss_weights"].append(1 if weights[k] is None else weights[k])
            for what in ("metrics", "weighted_metrics"):
                found = [
                    self._metric(metric, output, prefix, what != "metrics")
                    for metric in leaves(given[what][k])
                ]
                self.config[what].append([part for parts in found for part in parts])

    def complete(self, scores: Scores, samples: int, validation_samples: int) -> Scores:
        for state in self._states:
            scores = state.complete(state.complete(scores, "", samples), "val_", validation_samples)
        return dict(sorted(scores.items(), key=lambda item: item[0].startswith("val_")))

    def _built_in(self, measure: Any, module: str) -> Any:
        if isinstance(measure, str) and is_keras_3(self._keras):
            return measure
        if isinstance(measure, str) or not hasattr(measure, "get_config"):
            name = measure if isinstance(measure, str) else measure.__name__
            return {"module": module, "class_name": "function", "config": name}
        return {
            "module": module,
            "class_name": type(measure).__name__,
            "config": measure.get_config(),
        }

    def _loss(self, loss: Any, output: "_Output") -> Any:
        if isinstance(loss, str):
            loss = (
                loss if is_keras_own(self._keras.losses.get(loss)) else self._keras.losses.get(loss)
            )
        if isinstance(loss, str) or (is_keras_own(loss) and type(loss).__name__ not in _WRAPPERS):
            return self._built_in(loss, "keras.losses")
        is_class = isinstance(loss, self._keras.losses.Loss)
        has_call = is_class and type(loss).__call__ is self._keras.losses.Loss.__call__
        config = output.expression(loss.call if has_call else loss, matches_ranks=not is_class)
        if has_call:
            config["reduction"] = loss.reduction
        return _expression(config)

    def _metric(self, metric: Any, output: "_Output", prefix: str, is_weighted: bool) -> list[Any]:
        kind = type(metric).__name__
        if isinstance(metric, str) or (
            is_keras_own(metric) and kind not in (*_WRAPPERS, *_MEASURED_IN_PARTS)
        ):
            return [self._built_in(metric, "keras.metrics")]
        is_class = isinstance(metric, self._keras.metrics.Metric)
        name = getattr(metric, "name", None) or getattr(metric, "__name__", kind)
        try:
            if is_class and kind not in _WRAPPERS:
                if is_weighted:
                    raise TrainerError("it keeps state, and has weights.")
                state = MetricState(self._keras, metric, prefix)
                configs = state.trace(output)
                self._states.append(state)
                return list(map(_expression, configs))
            function = (lambda a, b: metric._fn(a, b, **metric._fn_kwargs)) if is_class else metric
            return [
                _expression(
                    {
                        **output.expression(function, True),
                        "name": name.strip("<>") if is_keras_3(self._keras) else name,
                    }
                )
            ]
        except TrainerError as error:
            # A metric changes nothing in training, so it is no reason to refuse.
            warnings.warn(f"the metric '{name}' is left out: {error.cause}", stacklevel=2)
            return []


def _expression(config: dict[str, Any]) -> dict[str, Any]:
    return {"module": "keras.losses", "class_name": "Expression", "config": config}


class _Output:
    """The arguments of a loss or a metric."""

    def __init__(self, keras: Any, output: Any, target: Array | None) -> None:
        self.keras = keras
        self.output = output
        self.shape = tuple(output.shape[1:])
        self.target = np.zeros(tuple(output.shape), np.float32) if target is None else target

    def arguments(self) -> dict[str, Any]:
        """Those of an Expression, but for its formula."""
        shape = self.target.shape[1:]
        return (
            {"targets": "values"}
            if shape in (self.shape, self.shape[:-1] if self.shape[-1:] == (1,) else None)
            else {"target_shape": shape}
        )

    def tensors(self, trace: Any, matches_ranks: bool) -> tuple[Any, Any]:
        """As Keras hands them over."""
        own = self.target.shape[1:] if "target_shape" in self.arguments() else self.shape or (1,)
        shape = self.target.shape[1:]
        lacks_last = matches_ranks and (*shape, 1) == self.shape
        if lacks_last or (not is_keras_3(self.keras) and self.shape and not shape):
            shape = (*shape, 1)
        keeps_type = not is_keras_3(self.keras) and self.target.dtype.kind != "f"
        y_true = trace.tensor(
            _variable("y_true", own, shape), self.target.dtype.name if keeps_type else "float32"
        )
        y_pred = trace.tensor(_variable("y_pred", self.shape or (1,), self.shape), "float32")
        if hasattr(self.output, "_keras_logits"):  # With them, Keras's cross-entropies do not clip.
            y_pred._keras_logits = trace.tensor(
                _variable("logits", self.shape, self.shape), "float32"
            )
        return y_true, y_pred

    def expression(
        self, function: Callable[[Any, Any], Any], matches_ranks: bool
    ) -> dict[str, Any]:
        results = []
        trace = new_trace(self.keras, [], lambda variable: None, True)
        with tracing():
            trace.run(
                lambda: results.append(trace.read(function(*self.tensors(trace, matches_ranks))))
            )
            return {"formula": loss_formula(terms.as_term(results[0])), **self.arguments()}


def _variable(name: str, shape: tuple[int, ...], seen: tuple[int, ...]) -> Term:
    return terms.reshape(Term(name, (), (BATCH, *shape), Kind.BATCHED), (BATCH, *seen))
