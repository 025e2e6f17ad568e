"""Runs a model once for training and once for inference. Built-in layers become calls of trainer's
layers, and all that the user's code does between them becomes terms."""

import inspect
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from mpi_trainer.data.batch import leaves, map_leaves, with_leaves
from mpi_trainer.from_keras.backends import Trace, new_trace, refuse_state
from mpi_trainer.from_keras.library import attribute, is_built_in, is_keras_own, variable_key
from mpi_trainer.tracing import terms
from mpi_trainer.tracing.formulas import tracing
from mpi_trainer.tracing.terms import BATCH, Call, Kind, Term, UntraceableError

_TENSOR_ARGUMENTS = ("query", "value", "key", "attention_mask", "initial_state")
_MASK_ARGUMENTS = ("mask", "query_mask", "value_mask", "key_mask")


@dataclass
class Traced:
    inputs: list[Term]
    outputs: dict[bool, list[Term]] = field(default_factory=dict)  # By whether it is training.
    calls: dict[Any, Call] = field(default_factory=dict)
    training: dict[Any, dict[bool, Any]] = field(default_factory=dict)  # What each call is told.
    folded: set[int] = field(default_factory=set)  # Layers whose first axis is not just the batch.
    layer_outputs: list[tuple[str, Term]] = field(default_factory=list)  # In inference.


def own_activation(layer: Any) -> Any:
    """A function of the user's, or of TensorFlow's, that a built-in layer ends in."""
    activation = vars(layer).get("activation")
    is_last = type(layer).__name__.endswith(("Dense", "Activation", "D", "Transpose"))
    is_plain = inspect.isfunction(activation) and is_keras_own(activation)
    return activation if is_last and "LSTM" not in type(layer).__name__ and not is_plain else None


def trace_model(keras: Any, model: Any, x: Any) -> Traced:
    """`x` is a few samples."""
    inputs = []
    for i, array in enumerate(leaves(x)):
        call = Call("InputLayer", {"batch_shape": [None, *array.shape[1:]]}, key=("input", i))
        inputs.append(Term("", (), (BATCH, *array.shape[1:]), Kind.BATCHED, call))
    traced = Traced(inputs)
    with tracing():
        for is_training in (True, False):
            _Tracer(keras, model, traced, is_training).run(x)
    return traced


class _Tracer:
    def __init__(self, keras: Any, model: Any, traced: Traced, is_training: bool) -> None:
        self._keras = keras
        self._model = model
        self._traced = traced
        self._is_training = is_training
        self._counts: Counter[int] = Counter()
        self._own_variables: set[int] = set()
        self._trace: Trace = new_trace(keras, model.weights, self._weight_of, False)

    def run(self, x: Any) -> None:
        def call_model() -> None:
            types = ["float32" if a.dtype.kind == "f" else a.dtype.name for a in leaves(x)]
            tensors = map(self._trace.tensor, self._traced.inputs, types)
            outputs = self._model(with_leaves(x, tensors), training=self._is_training)
            found = [self._with_mask(y, getattr(y, "_keras_mask", None)) for y in leaves(outputs)]
            self._traced.outputs[self._is_training] = found

        add_loss = self._keras.layers.Layer.add_loss

        def refuse_own_loss(layer: Any, *args: Any, **kwargs: Any) -> None:
            if not is_built_in(self._keras, layer):
                raise UntraceableError(
                    "adds a loss in a layer. Make that term an output with a loss"
                )
            add_loss(layer, *args, **kwargs)

        with mock.patch.object(self._keras.layers.Layer, "add_loss", refuse_own_loss):
            self._trace.run(call_model, self._hear)
        refuse_state(self._trace, self._own_variables, variable_key)

    def _weight_of(self, variable: Any) -> Term:
        return terms.weight(variable, variable.shape, {}, variable_key(variable))

    def _term_of(self, tensor: Any) -> Term:
        value = self._trace.read(tensor)
        return (
            terms.as_term(value)
            if isinstance(value, Term) or terms.has_batch(value.shape)
            else terms.stored(value)
        )

    def _with_mask(self, tensor: Any, mask: Any) -> Term:
        """Between built-in layers, trainer passes masks on by itself."""
        term = self._term_of(tensor)
        if mask is None or (term.call and term.call.owner is not None):
            return term
        return terms.layer("WithMask", {}, [term, self._term_of(mask)], term.shape)

    def _hear(self, layer: Any, call: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if not is_built_in(self._keras, layer):
            inner = {
                variable_key(v)
                for sublayer in layer._flatten_layers(False)
                for v in sublayer.weights
            }
            self._own_variables |= {variable_key(v) for v in layer.weights} - inner
            outputs = call(*args, **kwargs)
        elif activation := own_activation(layer):
            with attribute(layer, "activation", self._keras.activations.linear):
                outputs = activation(self._call_built_in(layer, call, args, kwargs))
        else:
            outputs = self._call_built_in(layer, call, args, kwargs)
        if not self._is_training:
            self._note_output(layer, outputs)
        return outputs

    def _note_output(self, layer: Any, outputs: Any) -> None:
        first = leaves(outputs)[0]
        if hasattr(first, "shape") and tuple(first.shape[:1]) == (BATCH,):
            self._traced.layer_outputs.append((layer.name, self._term_of(first)))

    def _call_built_in(self, layer: Any, call: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        given = inspect.signature(type(layer).call).bind(layer, *args, **kwargs).arguments
        given = {
            **given.pop("kwargs", {}),
            **{name: v for name, v in list(given.items())[1:] if name != "kwargs"},
        }
        first = next(
            name
            for name in given
            if name in list(inspect.signature(type(layer).call).parameters)[1:2]
        )
        tensors = leaves(
            [given.pop(name, None) for name in dict.fromkeys([first, *_TENSOR_ARGUMENTS[:3]])]
        )
        masks = [given.pop(name, None) for name in _MASK_ARGUMENTS]
        masks = (
            masks[1:]
            if masks[0] is None
            else list(masks[0])
            if isinstance(masks[0], list | tuple)
            else masks[:1]
        )
        inputs = list(map(self._with_mask, tensors, masks + [None] * len(tensors)))
        config = {}
        if given.get("attention_mask") is not None:
            mask = terms.as_term(self._trace.read(given["attention_mask"]))
            inputs.append(terms.broadcast(mask, (BATCH, *mask.shape[mask.rank > 2 :])))
            config["attention_mask"] = True
        given.pop("attention_mask", None)
        inputs += map(self._term_of, leaves(given.pop("initial_state", None)))
        training = given.pop("training", None)
        config.update({name: value for name, value in given.items() if value})

        self._counts[id(layer)] += 1
        key = (id(layer), self._counts[id(layer)])
        made = self._traced.calls.setdefault(
            key, Call(type(layer).__name__, config, owner=layer, key=key)
        )
        self._traced.training.setdefault(key, {})[self._is_training] = training
        outputs = call(*args, **kwargs)
        shapes = [tuple(y.shape) for y in leaves(outputs)]
        if any(None in shape for shape in shapes):
            raise UntraceableError(
                f"gives the layer '{layer.name}' a shape that is only known once it runs"
            )
        made.inputs[self._is_training], found = self._connect(layer, made, inputs, shapes)
        rest = iter(found)
        return map_leaves(lambda output: self._trace.stand_in(output, next(rest)), outputs)

    def _connect(
        self, layer: Any, call: Call, inputs: list[Term], shapes: list[Any]
    ) -> tuple[list[Term], list[Term]]:
        """Returns the layer's inputs, each with the batch for its first axis, and its outputs."""
        x = inputs[0]
        if any(term.kind == Kind.BATCHED and term.shape[0] == BATCH for term in inputs):
            inputs = [
                t
                if t.kind == Kind.BATCHED
                else terms.broadcast(t, (BATCH, *t.shape[t.rank >= x.rank :]))
                for t in inputs
            ]
            return inputs, [
                Term("", (), shape, Kind.BATCHED, call, port) for port, shape in enumerate(shapes)
            ]
        if len(inputs) > 1 or len(shapes) > 1:
            raise UntraceableError(
                f"gives the layer '{layer.name}' another first axis than the batch"
            )
        if call.type not in ("Dense", "Embedding"):  # These take any number of axes.
            self._traced.folded.add(id(layer))
        if x.kind != Kind.BATCHED:
            return inputs, [Term("", (), shapes[0], Kind.WEIGHT, call)]
        steps = (BATCH, x.shape[0] // BATCH)
        y = Term("", (), (*steps, *shapes[0][1:]), Kind.BATCHED, call)
        return [terms.reshape(x, (*steps, *x.shape[1:]))], [terms.reshape(y, shapes[0])]
