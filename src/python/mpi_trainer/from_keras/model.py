"""A compiled Keras model, as the package needs it."""

import json
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import safetensors.numpy

from mpi_trainer.data.batch import Array, Batch, leaves, map_leaves, numbers, to_numpy, with_leaves
from mpi_trainer.errors import TrainerError
from mpi_trainer.framework import FrameworkModel, Job, Reference, Scores
from mpi_trainer.from_keras.definition import Definition, plain, without_keys
from mpi_trainer.from_keras.eager import loss_and_gradients, repeatable, to_tensor
from mpi_trainer.from_keras.library import (
    attribute,
    intercepted,
    is_built_in,
    is_keras_own,
    variable_key,
)
from mpi_trainer.from_keras.objective import Objective, by_output, compiled
from mpi_trainer.from_keras.optimizer import Optimizer
from mpi_trainer.from_keras.tracer import Traced, trace_model
from mpi_trainer.tracing import terms
from mpi_trainer.tracing.formulas import tracing
from mpi_trainer.tracing.terms import BATCH, Term

_SHOWN_VALUES = 4096  # Of each layer's output, in the search for the first that differs.


class KerasModel(FrameworkModel):
    def __init__(self, keras: Any, model: Any, folder: Path, class_weight: Any) -> None:
        super().__init__(folder)
        for method in ("train_step", "test_step", "compute_loss"):
            if not is_keras_own(getattr(type(model), method)):
                raise TrainerError(
                    f"{type(model).__name__} has a {method} of its own, which trainer cannot run.",
                    "Compute all terms in `call`, and give them a loss in `compile`.",
                )
        self._keras = keras
        self._model = model
        self._class_weight = class_weight
        self._is_compiled = compiled(keras, model, "loss") is not None
        self._optimizer = Optimizer(keras, model.optimizer) if self._is_compiled else None
        self._last_read: dict[str, Array] = {}
        self._unused: set[int] = set()

    def example(self, input_shape: Any) -> Any:
        shapes = (None, *input_shape) if input_shape else getattr(self._model, "input_shape", None)
        listed = shapes if isinstance(shapes, list | dict) else [shapes]
        sizes: list[Any] = list(listed.values()) if isinstance(listed, dict) else listed
        if any(shape is None or None in shape[1:] for shape in sizes):
            raise TrainerError(
                "the model does not know the shape of a sample.", "Pass input_shape."
            )
        arrays = [np.random.default_rng(0).random((2, *shape[1:]), np.float32) for shape in sizes]
        if isinstance(shapes, dict):
            return (dict(zip(shapes, arrays, strict=True)),)
        return (arrays if len(arrays) > 1 else arrays[0],)

    def _unpack(self, batch: Any) -> tuple[Any, Any, Any]:
        items = list(batch) if isinstance(batch, tuple | list) else [batch]
        x, y, weights = [*items, None, None][:3]
        names = getattr(self._model, "input_names", None) or [
            t.name for t in getattr(self._model, "_inputs", [])
        ]
        if isinstance(x, Mapping) and names and set(names) < set(x):
            x = {name: x[name] for name in names}
        return x, y, weights

    def prepare(self, first: Any, validation: Any = None) -> None:
        x, y, _ = self._unpack(first)
        self._x = map_leaves(lambda array: numbers(array[:2]), x)
        outputs = self._model(
            self._tensors(leaves(self._x)), training=False
        )  # It builds the model.
        self._structure = map_leaves(lambda _: 0, outputs)
        self._names = self._output_names(outputs)
        losses = by_output(compiled(self._keras, self._model, "loss"), self._names)
        self._scored = [
            k for k, loss in enumerate(losses) if loss is not None or not self._is_compiled
        ]
        self._traced = trace_model(self._keras, self._model, self._x)
        self._definition = self._define(self._traced)
        self._config = self._definition.to_config()
        if validation is not None:
            self._free_sizes(
                map_leaves(lambda array: numbers(array[:2]), self._unpack(validation)[0])
            )
        self._variables = {
            n: v for n, v in self._definition.arrays.items() if not isinstance(v, np.ndarray)
        }
        if self._optimizer:
            targets = [None if t is None else numbers(t[:2]) for t in self._by_output(y)]
            self._objective = Objective(
                self._keras, self._model, self._names, leaves(outputs), targets
            )
            self._config["compile_config"] = {
                **self._objective.config,
                "optimizer": self._optimizer.config(),
            }
        self.write_weights()

    def _output_names(self, outputs: Any) -> list[str]:
        count, names = len(leaves(outputs)), list(getattr(self._model, "output_names", None) or [])
        if isinstance(outputs, Mapping) and len(outputs) == count:
            return sorted(outputs)
        return names if len(set(names)) == count else [f"output_{k + 1}" for k in range(count)]

    def _by_output(self, given: Any) -> list[Any]:
        found = by_output(given, self._names)
        return [leaves(item)[0] if leaves(item) else None for item in found]

    def _define(self, traced: Traced, outputs: dict[str, list[Term]] | None = None) -> Definition:
        scored = {
            self._names[k]: [modes[k] for modes in traced.outputs.values()] for k in self._scored
        }
        trainable = set(map(variable_key, self._model.trainable_weights))
        with tracing():
            return Definition(self._keras, traced, outputs or scored, trainable)

    def _free_sizes(self, other: Any) -> None:
        """Validation may have larger images, if the traced code is the same for both."""
        if [a.shape[1:] for a in leaves(other)] == [a.shape[1:] for a in leaves(self._x)]:
            return
        config = self._define(trace_model(self._keras, self._model, other)).to_config()
        for ours, theirs in zip(
            self._config["config"]["layers"], config["config"]["layers"], strict=False
        ):
            if ours["class_name"] == "InputLayer":
                pairs = zip(
                    ours["config"]["batch_shape"], theirs["config"]["batch_shape"], strict=False
                )
                ours["config"]["batch_shape"] = theirs["config"]["batch_shape"] = [
                    a if a == b else None for a, b in pairs
                ]
        if config != self._config:
            raise TrainerError(
                "the validation samples have another shape, and your layers depend on it.",
                "Give them the shape of the training samples.",
            )

    def arrange(self, batch: Any, is_training: bool) -> Batch:
        x, y, given_weights = self._unpack(batch)
        inputs = list(map(numbers, leaves(x)))
        if y is None:
            return Batch(inputs)
        targets, weights = self._by_output(y), self._by_output(given_weights)
        if lacking := [self._names[k] for k in self._scored if targets[k] is None]:
            raise TrainerError(
                f"the data has no targets for '{lacking[0]}'.",
                "Give some for each output with a loss.",
            )
        targets = [numbers(targets[k]) for k in self._scored]
        weights = [weights[k] if weights[k] is None else numbers(weights[k]) for k in self._scored]
        if self._class_weight and is_training:
            weights = [_class_weights(self._class_weight, targets, weights[0])]
        if all(weight is None for weight in weights):
            return Batch(inputs, targets)
        return Batch(
            inputs,
            targets,
            [np.ones(len(inputs[0]), np.float32) if w is None else w for w in weights],
        )

    def _tensors(self, inputs: list[Array]) -> Any:
        return with_leaves(self._x, (to_tensor(self._keras, array) for array in inputs))

    def _for_outputs(self, arrays: list[Array]) -> Any:
        by_number = dict(zip(self._scored, arrays, strict=False))
        tensors = [
            to_tensor(self._keras, by_number[k]) if k in by_number else None
            for k in range(len(self._names))
        ]
        return with_leaves(self._structure, tensors) if arrays else None

    def _call(self, x: Any, training: bool, heard: list[Any] | None = None) -> Any:
        """Only batch norm, and the user's own code, know of training."""

        def listen(layer: Any, call: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            is_noisy = is_built_in(self._keras, layer) and not any(
                type(inner).__name__ == "BatchNormalization" for inner in layer._flatten_layers()
            )
            if is_noisy and kwargs.get("training"):
                # Keras 3 hands on to the next layer whatever was passed last.
                context = getattr(layer, "_get_call_context", SimpleNamespace)()
                with attribute(context, "training", False):
                    outputs = call(*args, **{**kwargs, "training": False})
            else:
                outputs = call(*args, **kwargs)
            if heard is not None:
                heard.append((layer.name, leaves(outputs)[0]))
            return outputs

        with intercepted(self._keras, listen), repeatable(self._keras):
            return self._model(x, training=training)

    def reference(self, batch: Batch) -> Reference:
        x = self._tensors(batch.inputs)
        predicted = self._call(x, False)
        flat = [to_numpy(leaves(predicted)[k]).reshape(len(batch), -1) for k in self._scored]
        is_narrow = any("16" in str(layer.compute_dtype) for layer in self._model._flatten_layers())
        is_on_cpu = "cpu" in str(getattr(leaves(predicted)[0], "device", "cpu")).lower()
        reference = Reference(
            np.concatenate(flat, 1), tolerance=0.05 if is_narrow else 1e-3 if is_on_cpu else 1e-2
        )
        if not self._optimizer:
            raise TrainerError(
                "the model is not compiled.", "Call model.compile with a loss first."
            )
        if not batch.targets:
            return reference
        y, weights = self._for_outputs(batch.targets), self._for_outputs(batch.weights)
        trained = self._trained()
        statistics = [
            (variable, to_numpy(variable).copy()) for variable in self._model.non_trainable_weights
        ]
        reference.loss, gradients = loss_and_gradients(
            self._keras,
            lambda: self._model.compute_loss(x, y, self._call(x, True), weights),
            list(trained.values()),
        )
        for variable, values in statistics:
            variable.assign(values)
        self._model.compute_metrics(
            x, y, predicted, weights
        )  # Callbacks ask them for their direction.
        self._model.reset_metrics()
        for (name, variable), gradient in zip(trained.items(), gradients, strict=True):
            if gradient is None:
                self._unused.add(variable_key(variable))
            else:
                reference.weights[name], reference.gradients[name] = to_numpy(variable), gradient
        return reference

    def _trained(self) -> dict[str, Any]:
        keys = set(map(variable_key, self._model.trainable_weights)) - self._unused
        return {name: v for name, v in self._variables.items() if variable_key(v) in keys}

    def _job_of(self, config: dict[str, Any], stem: str, weights: str = "weights") -> Job:
        (self.folder / f"{stem}.json").write_text(json.dumps(config, default=plain))
        return {
            "model": str(self.folder / f"{stem}.json"),
            "weights": str(self.folder / f"{weights}.safetensors"),
        }

    def job(self) -> Job:
        groups: list[dict[str, Any]] = [{"parameters": []}, {"parameters": [], "weight_decay": 0}]
        undecayed = (
            self._optimizer.undecayed(self._model.trainable_weights) if self._optimizer else []
        )
        keys = set(map(variable_key, undecayed))
        for name, variable in self._trained().items():
            groups[variable_key(variable) in keys]["parameters"].append(name)
        return {
            **self._job_of(self._config, "model"),
            "parameter-groups": [g for g in groups if g["parameters"]],
        }

    def gradient_job(self) -> Job:
        return {
            **self.job(),
            **self._job_of(without_keys(self._config, "_constraint"), "unconstrained"),
        }

    def _job_for(self, outputs: list[Term], most: int | None) -> Job:
        flat = [terms.index(terms.reshape(term, (BATCH, -1)), np.s_[:, :most]) for term in outputs]
        definition = self._define(self._traced, {"all": [terms.concatenate(flat, 1)]})
        self._write("probe", definition.arrays)
        return self._job_of(definition.to_config(), "probe", "probe")

    def output_job(self) -> Job:
        return self._job_for([self._traced.outputs[False][k] for k in self._scored], None)

    def layer_outputs(self, batch: Batch) -> tuple[Job, list[tuple[str, Array]]]:
        heard: list[Any] = []
        self._call(self._tensors(batch.inputs), False, heard)
        pairs = []
        for name, term in self._traced.layer_outputs:
            at = next((i for i, (other, _) in enumerate(heard) if other == name), None)
            if at is not None:
                pairs.append(
                    (
                        name,
                        term,
                        to_numpy(heard.pop(at)[1]).reshape(len(batch), -1)[:, :_SHOWN_VALUES],
                    )
                )
        job = self._job_for([term for _, term, _ in pairs], _SHOWN_VALUES)
        return job, [(name, values) for name, _, values in pairs]

    def _write(self, stem: str, arrays: dict[str, Any]) -> dict[str, Array]:
        values = {
            name: np.array(to_numpy(array), np.float32, order="C", ndmin=1)
            for name, array in arrays.items()
        }
        safetensors.numpy.save_file(
            values, self.folder / f"{stem}.safetensors", {"by_position": ""}
        )
        return values

    def _read(self, stem: str) -> dict[str, Array]:
        arrays: dict[str, Array] = safetensors.numpy.load_file(self.folder / f"{stem}.safetensors")
        return arrays

    def write_weights(self) -> None:
        self._last_read = self._write("weights", self._definition.arrays)

    def read_weights(self) -> None:
        self._last_read = self._read("weights")
        for name, variable in self._variables.items():
            if "float" in str(variable.dtype):
                variable.assign(self._last_read[name].reshape(variable.shape))

    def has_other_weights(self) -> bool:
        return any(
            "float" in str(v.dtype)
            and not np.array_equal(to_numpy(v).ravel(), self._last_read[name].ravel())
            for name, v in self._variables.items()
        )

    def _slots(self) -> dict[str, dict[str, tuple[Any, int]]]:
        assert self._optimizer
        self._optimizer.build(self._model.trainable_weights)
        slots: dict[str, dict[str, tuple[Any, int]]] = {}
        for name, variable in self._trained().items():
            for slot, values, sign in self._optimizer.slots(variable):
                slots.setdefault(slot, {})[name] = values, sign
        return slots

    def write_optimizer(self) -> int:
        if not self._optimizer or not self._optimizer.first_iteration:
            return 0
        zeros = {
            name: np.zeros(array.shape, np.float32)
            for name, array in self._definition.arrays.items()
        }
        # trainer's centred RMSprop has a momentum, even where Keras's has none.
        for slot, found in {"momentum": {}, **self._slots()}.items():
            self._write(
                slot, {**zeros, **{name: sign * to_numpy(v) for name, (v, sign) in found.items()}}
            )
        return self._optimizer.first_iteration

    def read_optimizer(self, steps: int) -> None:
        assert self._optimizer
        for slot, found in self._slots().items():
            if steps and (self.folder / f"{slot}.safetensors").exists():
                arrays = self._read(slot)
                for name, (variable, sign) in found.items():
                    variable.assign(sign * arrays[name].reshape(variable.shape))
        self._optimizer.advance(steps)

    def learning_rates(self, step: int) -> list[float]:
        rate = self._optimizer.rate_at(step) if self._optimizer else None
        return [] if rate is None else [rate]

    def set_learning_rates(self, rates: list[float]) -> None:
        if self._optimizer and rates:
            self._optimizer.set_rate(rates[0])

    def finish(self, steps: int) -> None:
        if self._optimizer and steps:
            self._optimizer.finish(self._model.trainable_weights)

    def complete(self, scores: Scores, samples: int, validation_samples: int) -> Scores:
        return self._objective.complete(scores, samples, validation_samples)


def _class_weights(
    by_class: dict[int, float], targets: list[Array], weights: Array | None
) -> Array:
    """As sample weights, which is how Keras applies them."""
    if len(targets) > 1 or weights is not None:
        raise TrainerError(
            "class_weight is for a model with one output, and data without sample weights.",
            "Multiply it into the sample weights.",
        )
    y = targets[0]
    classes = y.round() if y.ndim == 1 else y[..., 0].round() if y.shape[-1] == 1 else y.argmax(-1)
    found = np.ones(classes.shape, np.float32)
    for label, weight in by_class.items():
        found[classes == int(label)] = weight
    return found
