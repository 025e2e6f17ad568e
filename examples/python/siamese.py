"""A Siamese network with a loss of its own, and a generator that draws pairs of noisy patterns."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import mpi_trainer

patterns = np.random.default_rng(0).random((20, 28, 28, 1))


def pairs(seed: int) -> Iterator[Any]:
    random = np.random.default_rng(seed)
    while True:
        left, same = random.integers(20, size=32), random.random(32) < 0.5
        right = np.where(same, left, (left + random.integers(1, 20, 32)) % 20)
        noise = random.normal(0, 0.3, (2, 32, 28, 28, 1))
        yield (patterns[left] + noise[0], patterns[right] + noise[1]), same.astype("float32")


def distance(embeddings: list[tf.Tensor]) -> tf.Tensor:
    squares = tf.reduce_sum(tf.square(embeddings[0] - embeddings[1]), axis=1, keepdims=True)
    return tf.sqrt(tf.maximum(squares, 1e-7))


def contrastive_loss(same: tf.Tensor, distances: tf.Tensor) -> tf.Tensor:
    apart = tf.square(tf.maximum(1 - distances, 0))
    return tf.reduce_mean(same * tf.square(distances) + (1 - same) * apart)


def accuracy(same: tf.Tensor, distances: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.equal(same, tf.cast(distances < 0.5, same.dtype)), "float32")


branch = keras.Sequential(
    [
        layers.Conv2D(16, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(32),
    ]
)
inputs = [keras.Input((28, 28, 1)), keras.Input((28, 28, 1))]
model = keras.Model(inputs, layers.Lambda(distance)([branch(image) for image in inputs]))
model.compile("adam", contrastive_loss, metrics=[accuracy])

mpi_trainer.fit(
    model,
    pairs(1),
    ranks=2,
    steps_per_epoch=50,
    epochs=4,
    validation_data=pairs(2),
    validation_steps=5,
)
