"""Tells Keras's own code from the user's, and listens in on the calls of layers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

# Their work is in the code or the layers that they hold.
_TRACED = {
    "Lambda",
    "TFOpLambda",
    "SlicingOpLambda",
    "InstanceMethod",
    "InstanceProperty",
    "ClassMethod",
    "TensorFlowOpLayer",
    "AddLoss",
    "AddMetric",
    "InputLayer",
    "Pipeline",
}


def is_keras_3(keras: Any) -> bool:
    return hasattr(keras, "ops")


def is_keras_own(thing: Any) -> bool:
    """Of a function, a class or an instance."""
    package = (getattr(thing, "__module__", None) or "").partition(".")[0]
    return package in ("keras", "tf_keras")


def is_built_in(keras: Any, layer: Any) -> bool:
    """Whether trainer is to compute the layer itself, from its config."""
    if (
        not is_keras_own(type(layer))
        or isinstance(layer, keras.Model)
        or type(layer).__name__ in _TRACED
    ):
        return False
    return all(
        is_keras_own(type(inner)) and type(inner).__name__ not in _TRACED - {"InputLayer"}
        for inner in layer._flatten_layers()
    )


def weighted_layers(keras: Any, layer: Any, path: str) -> Iterator[tuple[str, Any]]:
    """With the paths that trainer gives them, for a built-in layer that may wrap a model."""
    if type(layer).__name__ == "TimeDistributed":
        yield from weighted_layers(keras, layer.layer, path)
    elif isinstance(layer, keras.Model):
        for inner in layer.layers:
            yield from weighted_layers(keras, inner, f"{path}/{inner.name}")
    else:
        yield path, layer


def variable_key(variable: Any) -> int:
    return id(getattr(variable, "_variable", variable))  # Mixed precision wraps it.


@contextmanager
def attribute(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Past Keras's own tracking of attributes."""
    earlier = {name: vars(owner)[name]} if name in vars(owner) else {}
    vars(owner)[name] = value
    try:
        yield
    finally:
        del vars(owner)[name]
        vars(owner).update(earlier)


@contextmanager
def intercepted(keras: Any, listener: Callable[..., Any]) -> Iterator[None]:
    """Each layer's `call` becomes listener(layer, call, args, kwargs), with the arguments that
    Keras has worked out. What a built-in layer calls within itself goes unheard."""
    original = keras.layers.Layer.__call__
    depth = 0

    def call_layer(layer: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal depth
        if depth:
            return original(layer, *args, **kwargs)
        call, is_own = layer.call, is_built_in(keras, layer)

        def listen(*args: Any, **kwargs: Any) -> Any:
            nonlocal depth
            depth += is_own
            try:
                return listener(layer, call, args, kwargs)
            finally:
                depth -= is_own

        listen.__wrapped__ = call  # type: ignore[attr-defined]
        with attribute(layer, "call", listen):
            return original(layer, *args, **kwargs)

    with mock.patch.object(keras.layers.Layer, "__call__", call_layer):
        yield
