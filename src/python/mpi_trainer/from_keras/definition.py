"""Writes a traced model as the JSON of one flat Functional model, which trainer reads as it does
any file from Keras."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from mpi_trainer.errors import TrainerError
from mpi_trainer.from_keras.library import variable_key, weighted_layers
from mpi_trainer.from_keras.tracer import Traced, own_activation
from mpi_trainer.tracing.formulas import formula
from mpi_trainer.tracing.terms import ZEROS, Call, Term

Reference = tuple[str, int, int]  # A layer's name, the number of its call, and of its output.


def plain(value: Any) -> Any:
    """For json.dumps."""
    if hasattr(value, "as_list"):
        return value.as_list()
    if hasattr(value, "get_config"):
        return {"class_name": type(value).__name__, "config": value.get_config()}
    return getattr(value, "__name__", None) or np.asarray(value).tolist()


def without_keys(config: Any, ending: str) -> Any:
    if isinstance(config, dict):
        return {k: without_keys(v, ending) for k, v in config.items() if not k.endswith(ending)}
    return [without_keys(item, ending) for item in config] if isinstance(config, list) else config


class Definition:
    """`outputs` are by name, each for training and for inference. `arrays` then holds the variables
    and the constants of the model, by their names in the files that trainer exchanges."""

    def __init__(
        self, keras: Any, traced: Traced, outputs: dict[str, list[Term]], trainable: set[int]
    ) -> None:
        self._keras = keras
        self._traced = traced
        self._trainable = trainable
        self._layers: dict[str, dict[str, Any]] = {}
        self._names: dict[Any, str] = {}
        self._calls: dict[Any, tuple[str, int]] = {}
        self._expressions: dict[int, Reference] = {}
        self._reserved = set(outputs) if len(outputs) > 1 else set()
        self._arrays: dict[str, dict[str, Any]] = {}

        calls = list(_calls_before([term for pair in outputs.values() for term in pair]))
        self._read = {
            term.key for call in calls for terms in call.inputs.values() for term in terms
        }
        self._weights = {call.key: call for call in calls if call.type == "Weight"}
        self._wanted_names = {
            pair[0].call.key: name
            for name, pair in outputs.items()
            if pair[0].call and self._reserved
        }
        self._inputs = [self._reference(term) for term in traced.inputs]
        for call in calls:
            self._add_call(call)
        self._outputs = [self._output(name, pair) for name, pair in outputs.items()]

    @property
    def arrays(self) -> dict[str, Any]:
        return {name: array for layer in self._arrays.values() for name, array in layer.items()}

    def to_config(self) -> dict[str, Any]:
        config = {
            "name": "model",
            "layers": list(self._layers.values()),
            "input_layers": self._inputs,
            "output_layers": self._outputs,
        }
        whole = {
            "class_name": "Functional",
            "config": config,
            "keras_version": self._keras.__version__,
            "traced": True,
        }
        text = json.dumps(whole, default=plain)
        described: dict[str, Any] = without_keys(json.loads(text), "_initializer")
        return described

    def _new_name(self, wanted: str) -> str:
        stem = name = re.sub(r"[^\w.-]", "_", wanted)
        number = 0
        while name in self._layers or name in self._reserved:
            number += 1
            name = f"{stem}_{number}"
        return name

    def _add_layer(self, name: str, type_name: str, config: dict[str, Any]) -> str:
        self._layers[name] = {
            "class_name": type_name,
            "name": name,
            "config": {"trainable": True, **config, "name": name},
            "inbound_nodes": [],
        }
        return name

    def _add_node(
        self, name: str, inputs: list[Reference], keywords: dict[str, Any]
    ) -> tuple[str, int]:
        tensors = [
            {"class_name": "__keras_tensor__", "config": {"keras_history": x}} for x in inputs
        ]
        arguments = {key: value for key, value in keywords.items() if key != "attention_mask"}
        if "attention_mask" in keywords:
            arguments["attention_mask"] = tensors.pop()
        nodes = self._layers[name]["inbound_nodes"]
        nodes.append({"args": tensors, "kwargs": arguments})
        return name, len(nodes) - 1

    def _simple(
        self, name: str, type_name: str, config: dict[str, Any], inputs: list[Reference]
    ) -> Reference:
        return (*self._add_node(self._add_layer(name, type_name, config), inputs, {}), 0)

    def _output(self, name: str, pair: list[Term]) -> Reference:
        reference = self._by_mode(pair)
        if reference == (name, 0, 0) or not self._reserved:
            return reference
        return self._simple(name, "Identity", {}, [reference])

    def _by_mode(self, terms: list[Term]) -> Reference:
        references = list(dict.fromkeys(map(self._reference, terms)))
        if len(references) == 1:
            return references[0]
        return self._simple(self._new_name("in_train_phase"), "InTrainPhase", {}, references)

    def _reference(self, term: Term) -> Reference:
        if term.call:
            self._add_call(term.call)
            return (*self._calls[term.call.key], term.port)
        if term.key not in self._expressions:
            inputs: list[Reference] = []

            def name_of(operand: Term) -> str | None:
                is_stored = operand.call or (operand is not term and operand.key in self._read)
                if operand is not ZEROS and not is_stored:
                    return None
                reference = self._inputs[0] if operand is ZEROS else self._reference(operand)
                if reference not in inputs:
                    inputs.append(reference)
                name = f"x{inputs.index(reference) + 1}"
                return (
                    f"zeros_like(batch_flatten({name}[..., None])[:, 0])"
                    if operand is ZEROS
                    else name
                )

            config = {"formula": formula(term, name_of)}
            self._expressions[term.key] = self._simple(
                self._new_name("expression"), "Expression", config, inputs
            )
        return self._expressions[term.key]

    def _add_call(self, call: Call) -> None:
        if call.key in self._calls:
            return
        inputs = [self._by_mode(list(terms)) for terms in zip(*call.inputs.values(), strict=True)]
        if call.key in self._traced.calls:
            self._calls[call.key] = self._add_built_in(call, inputs)
            return
        config, name = call.config, self._new_name(call.type.lower().removesuffix("layer"))
        if call.type == "Weight" and not config.get("constant"):
            name = self._new_name(
                str(getattr(call.owner, "path", call.owner.name)).partition(":")[0]
            )
            config = {**config, **self._weight_arguments(call.owner)}
        if call.type == "Weight":
            self._arrays[name] = {f"{name}#0": call.owner}
        self._add_layer(name, call.type, config)
        self._calls[call.key] = (
            (name, 0) if call.type == "InputLayer" else self._add_node(name, inputs, {})
        )

    def _weight_arguments(self, variable: Any) -> dict[str, Any]:
        return {
            "trainable": variable_key(variable) in self._trainable,
            "value_regularizer": getattr(variable, "regularizer", None),
            "value_constraint": variable.constraint,
        }

    def _add_built_in(self, call: Call, inputs: list[Reference]) -> tuple[str, int]:
        layer = call.owner
        tied = [v for v in layer.weights if variable_key(v) in self._weights]
        for variable in tied:
            self._add_call(self._weights[variable_key(variable)])
            inputs.append((*self._calls[variable_key(variable)], 0))
        if id(layer) not in self._names:
            name = self._names[id(layer)] = self._wanted_names.get(call.key) or self._new_name(
                layer.name
            )
            type_name, config = call.type, {**layer.get_config(), **self._mode_of(layer)}
            if own_activation(layer):
                config["activation"] = "linear"
            if tied:
                config["weight_inputs"] = [
                    v.name.rpartition("/")[2].partition(":")[0] for v in tied
                ]
            if id(layer) in self._traced.folded:
                type_name, config = (
                    "TimeDistributed",
                    {"layer": {"class_name": type_name, "config": config}},
                )
                config["statistics"] = "all_steps" if call.type == "BatchNormalization" else None
            self._add_layer(name, type_name, config)
            self._arrays[name] = {
                f"{path}#{i}": variable
                for path, inner in weighted_layers(self._keras, layer, name)
                for i, variable in enumerate(
                    v for v in inner.weights if variable_key(v) not in self._weights
                )
            }
        return self._add_node(self._names[id(layer)], inputs, call.config)

    def _mode_of(self, layer: Any) -> dict[str, Any]:
        """A layer that is always told the same, as in base(x, training=False), keeps to that."""
        told = {
            tuple(bool(value) for value in modes.values())
            for key, modes in self._traced.training.items()
            if key[0] == id(layer) and (len(modes) == 2 and set(modes.values()) != {None})
        }
        if len(told) > 1 and type(layer).__name__ in ("BatchNormalization", "Dropout"):
            raise TrainerError(
                f"the layer '{layer.name}' is called both with and without training.",
                "Give all its calls the same `training` argument.",
            )
        return {"training": told.pop()[0]} if told in ({(True, True)}, {(False, False)}) else {}


def _calls_before(terms: list[Term]) -> Iterator[Call]:
    """Each after those that it reads. Without recursion, as a model may be thousands deep."""
    seen: set[Any] = set()
    stack: list[Term | Call] = list(terms)
    while stack:
        item = stack.pop()
        if isinstance(item, Call):
            yield item
            continue
        key = item.call.key if item.call else item.key
        if key in seen:
            continue
        seen.add(key)
        stack += reversed(item.operands)
        if item.call:
            stack += [item.call, *(term for terms in item.call.inputs.values() for term in terms)]
