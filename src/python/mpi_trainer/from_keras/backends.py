"""Traces Python code on each of Keras's back ends."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from mpi_trainer.data.batch import leaves, map_leaves
from mpi_trainer.from_keras.library import attribute, intercepted, is_built_in, is_keras_3
from mpi_trainer.tracing import keras_graph
from mpi_trainer.tracing.formulas import refusal
from mpi_trainer.tracing.terms import Term, UntraceableError

Listener = Callable[..., Any]


class Trace(ABC):
    """One run of Python code on tensors without values."""

    def __init__(
        self, keras: Any, variables: list[Any], term_of: Callable[[Any], Any], may_sum_batch: bool
    ) -> None:
        self._keras = keras
        self._variables = variables
        self._term_of = term_of  # Of a variable.
        self._may_sum_batch = may_sum_batch

    @abstractmethod
    def run(self, code: Callable[[], Any], listener: Listener | None = None) -> None:
        """The listener hears the calls of layers, as in `intercepted`."""

    @abstractmethod
    def tensor(self, term: Term, dtype: str) -> Any: ...

    @abstractmethod
    def read(self, tensor: Any) -> Any:
        """A term, or an array for a constant."""

    @abstractmethod
    def stand_in(self, output: Any, term: Term) -> Any:
        """For a built-in layer's output, a tensor that is read as that term."""

    def assignments(self) -> Iterator[tuple[Any, Any]]:
        """Each variable that the code has written to, with the operation."""
        return iter(())


class TensorFlowTrace(Trace):
    def run(self, code: Callable[[], Any], listener: Listener | None = None) -> None:
        import tensorflow as tf

        from mpi_trainer.tracing.tensorflow_graph import GraphReader

        self._tf = tf
        self._by_handle = {id(variable.handle): variable for variable in self._variables}
        self._reader = GraphReader(self._value_of, self._may_sum_batch)
        # The user's own tf.functions then run as part of this graph.
        was_eager = tf.config.functions_run_eagerly()
        traced = tf.function(lambda: [code(), None][1], autograph=False)
        with ExitStack() as stack:
            stack.callback(tf.config.run_functions_eagerly, was_eager)
            tf.config.run_functions_eagerly(True)
            if listener:
                stack.enter_context(intercepted(self._keras, listener))
            self._graph = traced.get_concrete_function().graph

    def _value_of(self, handle: Any) -> Any:
        if id(handle) not in self._by_handle:
            raise UntraceableError("reads a variable that is none of the model's weights")
        return self._term_of(self._by_handle[id(handle)])

    def tensor(self, term: Term, dtype: str) -> Any:
        tensor = self._tf.raw_ops.Placeholder(dtype=dtype, shape=term.shape)
        self._reader.define(tensor, term)
        return tensor

    def read(self, tensor: Any) -> Any:
        return self._reader.read(self._tf.convert_to_tensor(tensor))

    def stand_in(self, output: Any, term: Term) -> Any:
        tensor = self.tensor(term, output.dtype)
        for mark in ("_keras_mask", "_keras_logits"):
            if hasattr(output, mark):
                setattr(tensor, mark, getattr(output, mark))
        return tensor

    def assignments(self) -> Iterator[tuple[Any, Any]]:
        for op in self._graph.get_operations():
            if (
                op.type.startswith(("Assign", "ResourceScatter"))
                and op.inputs[0].op.type == "Placeholder"
            ):
                handle = self._reader.captured(op.inputs[0])
                if id(handle) in self._by_handle:
                    yield self._by_handle[id(handle)], op


class SymbolicTrace(Trace):
    """On Keras's own symbolic tensors, for code that keeps to `keras.ops`."""

    def run(self, code: Callable[[], Any], listener: Listener | None = None) -> None:
        self._terms: dict[int, tuple[Any, Any]] = {}
        self._listener = listener
        self._keras_own_calls = (
            self._keras.layers.Layer.__call__,
            self._keras.Operation.symbolic_call,
        )
        self._training: list[Any] = [None]
        symbolic = self._keras.KerasTensor
        with ExitStack() as stack:
            stack.enter_context(
                self._calls_going_to(
                    lambda *a, **k: self._call_layer(*a, **k),
                    lambda *a, **k: self._call_operation(*a, **k),
                )
            )
            # With these, `constant * tensor` is left to the symbolic tensor.
            stack.enter_context(mock.patch.object(symbolic, "__array_ufunc__", None, create=True))
            stack.callback(setattr, symbolic, "__jax_array__", symbolic.__jax_array__)
            del symbolic.__jax_array__
            code()

    @contextmanager
    def _calls_going_to(self, of_layers: Any, of_operations: Any) -> Iterator[None]:
        with (
            mock.patch.object(self._keras.layers.Layer, "__call__", of_layers),
            mock.patch.object(self._keras.Operation, "symbolic_call", of_operations),
        ):
            yield

    def tensor(self, term: Term, dtype: str) -> Any:
        tensor = self._keras.KerasTensor(term.shape, dtype)
        self._terms[id(tensor)] = tensor, term
        return tensor

    def read(self, tensor: Any) -> Any:
        if isinstance(tensor, self._keras.KerasTensor):
            return self._terms[id(tensor)][1]
        if isinstance(tensor, self._keras.Variable):
            return self._term_of(tensor)
        return keras_graph.as_array(tensor)

    def stand_in(self, output: Any, term: Term) -> Any:
        return self.tensor(term, output.dtype)

    def _call_operation(self, operation: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(operation, self._keras.layers.Layer):
            return self._call_layer(operation, *args, **kwargs)
        outputs = operation.compute_output_spec(*args, **kwargs)
        given = [*args, *(value for value in kwargs.values() if value is not None)]
        is_index = type(operation).__name__ == "GetItem"
        values = [self.read(given[0]), given[1]] if is_index else map_leaves(self.read, given)
        found = keras_graph.convert(operation, values, given, leaves(outputs))
        if not self._may_sum_batch and any(term.sums_batch for term in found):
            raise UntraceableError("sums over the batch, or counts its samples, in a layer")
        rest = iter(found)
        return map_leaves(lambda output: self.tensor(next(rest), output.dtype), outputs)

    def _call_layer(self, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        training = self._training[-1] if kwargs.get("training") is None else kwargs["training"]
        kwargs = {name: value for name, value in kwargs.items() if name != "training"}
        if "training" in inspect.signature(layer.call).parameters:
            kwargs["training"] = training
        if not self._listener or is_built_in(self._keras, layer):
            return self._call_built_in(layer, args, kwargs)
        with ExitStack() as stack:
            # Arithmetic on a variable alone would be done at once, and leave no trace.
            for name, value in list(vars(layer).items()):
                if isinstance(value, self._keras.Variable):
                    stack.enter_context(
                        attribute(layer, name, self.tensor(self._term_of(value), value.dtype))
                    )
            self._training.append(training)
            stack.callback(self._training.pop)
            return self._listener(layer, layer.call, args, kwargs)

    def _call_built_in(self, layer: Any, args: Any, kwargs: Any) -> Any:
        if not self._listener:
            raise UntraceableError(
                f"needs a {type(layer).__name__} layer within a loss or a metric"
            )
        kwargs = {
            name: value
            for name, value in kwargs.items()
            if not name.endswith("mask") or name in ("attention_mask", "use_causal_mask")
        }

        def shapes_only(*args: Any, **kwargs: Any) -> Any:
            def symbolic(x: Any) -> Any:
                return self._keras.KerasTensor(x.shape, x.dtype) if hasattr(x, "shape") else x

            with self._calls_going_to(*self._keras_own_calls):
                return layer.compute_output_spec(*map_leaves(symbolic, args), **kwargs)

        return self._listener(layer, shapes_only, args, kwargs)


def backend_of(keras: Any) -> str:
    return str(keras.backend.backend()) if is_keras_3(keras) else "tensorflow"


def new_trace(
    keras: Any, variables: list[Any], term_of: Callable[[Any], Any], may_sum_batch: bool
) -> Trace:
    kind = TensorFlowTrace if backend_of(keras) == "tensorflow" else SymbolicTrace
    return kind(keras, variables, term_of, may_sum_batch)


def refuse_state(trace: Trace, own: set[int], key_of: Callable[[Any], int]) -> None:
    for variable, op in trace.assignments():
        if key_of(variable) in own:
            raise refusal("keeps state in a variable from one call to the next", op.traceback)
