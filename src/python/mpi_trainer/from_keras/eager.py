"""Runs a model on real tensors, on each of Keras's back ends, for the self-check."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import numpy as np

from mpi_trainer.data.batch import to_numpy
from mpi_trainer.from_keras.backends import backend_of
from mpi_trainer.from_keras.library import is_keras_3


def to_tensor(keras: Any, array: Any) -> Any:
    array = np.array(array, np.float32 if array.dtype.kind == "f" else None)
    if is_keras_3(keras):
        return keras.ops.convert_to_tensor(array)
    import tensorflow as tf

    return tf.convert_to_tensor(array)


def loss_and_gradients(
    keras: Any, loss: Callable[[], Any], variables: list[Any]
) -> tuple[float, list[Any]]:
    """A gradient is None where the loss does not depend on the variable."""
    backend = backend_of(keras)
    if backend == "tensorflow":
        import tensorflow as tf

        with tf.GradientTape() as tape:
            value = loss()
        found = [
            g if g is None else tf.convert_to_tensor(g) for g in tape.gradient(value, variables)
        ]
    elif backend == "torch":
        import torch

        value = loss()
        found = torch.autograd.grad(value, [v.value for v in variables], allow_unused=True)
    else:
        import jax

        def stateless(values: list[Any]) -> Any:
            with keras.StatelessScope(
                list(zip(variables, values, strict=True)), collect_losses=True
            ):
                return loss()

        value, found = jax.value_and_grad(stateless)([variable.value for variable in variables])
    return float(to_numpy(value)), [None if g is None else to_numpy(g) for g in found]


@contextmanager
def repeatable(keras: Any) -> Iterator[None]:
    """The user's own draws give their medians, as they do in trainer under --deterministic."""
    with ExitStack() as stack:
        if backend_of(keras) == "tensorflow":
            from tensorflow.python.ops import (
                gen_nn_ops,
                gen_random_ops,
                gen_stateless_random_ops_v2,
            )

            for module, name, median in (
                (gen_random_ops, "random_standard_normal", 0),
                (gen_random_ops, "random_uniform", 0.5),
                (gen_stateless_random_ops_v2, "stateless_random_normal_v2", 0),
                (gen_stateless_random_ops_v2, "stateless_random_uniform_v2", 0.5),
            ):
                stack.enter_context(
                    mock.patch.object(module, name, functools.partial(_filled, median))
                )
            stack.enter_context(mock.patch.object(gen_nn_ops, "max_pool3d", _max_pool_3d))
        yield


def _filled(value: float, shape: Any, *rest: Any, dtype: Any = None, **_: Any) -> Any:
    import tensorflow as tf

    dtype = dtype or next((x for x in rest if isinstance(x, tf.DType)), tf.float32)
    return tf.fill(shape, tf.cast(value, dtype))


def _max_pool_3d(
    input: Any, ksize: Any, strides: Any, padding: str, data_format: str = "NDHWC", name: Any = None
) -> Any:
    """As two pools in 2D. On a CPU, TensorFlow's own gives a window's whole gradient to each value
    within 1e-5 of its maximum, which was up to 7% off the true gradient of a small network."""
    import tensorflow as tf

    if data_format != "NDHWC":
        return tf.raw_ops.MaxPool3D(
            input=input, ksize=ksize, strides=strides, padding=padding, data_format=data_format
        )
    batch, depth, *plane = input.shape
    x = tf.nn.max_pool2d(tf.reshape(input, [-1, *plane]), ksize[2:4], strides[2:4], padding)
    rows = tf.reshape(x, [batch, depth, -1, plane[-1]])
    pooled = tf.nn.max_pool2d(rows, [ksize[1], 1], [strides[1], 1], padding)
    return tf.reshape(pooled, [batch, -1, *x.shape[1:]])
