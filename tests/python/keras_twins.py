"""Trains a model twice from the same weights: in Keras, and in trainer."""

import numpy as np
import pytest

import mpi_trainer

keras = pytest.importorskip("keras")
IS_KERAS_3 = hasattr(keras, "ops")
ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
needs_tensorflow = pytest.mark.skipif(not ON_TENSORFLOW, reason="The model calls TensorFlow.")
needs_keras_3 = pytest.mark.skipif(not IS_KERAS_3, reason="The model calls keras.ops.")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


def labels(classes, *shape):
    return np.random.default_rng(classes).integers(classes, size=shape)


def built(make, sample):
    keras.backend.clear_session()
    keras.utils.set_random_seed(1)
    model = make()
    model(sample)
    return model


def weights_of(model):
    return np.concatenate([np.ravel(array) for array in model.get_weights()])


def assert_trains_alike(make, sample, arguments, rounds=1, **own):
    """`arguments` makes those of `fit` anew for each. Returns trainer's model and history."""
    theirs, ours = built(make, sample), built(make, sample)
    ours.set_weights(theirs.get_weights())
    before = weights_of(ours)
    for _ in range(rounds):
        wanted = theirs.fit(**arguments(), shuffle=False, verbose=0).history
        found = mpi_trainer.fit(ours, **arguments(), shuffle=False, verbose=0, **own)
    change = weights_of(theirs) - before
    assert np.linalg.norm(weights_of(ours) - before - change) < 2e-3 * np.linalg.norm(change)
    assert found.history.keys() == wanted.keys()
    for name, values in wanted.items():
        assert found.history[name] == pytest.approx(values, rel=2e-3, abs=1e-5), name
    return ours, found
