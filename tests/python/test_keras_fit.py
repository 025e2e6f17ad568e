"""The arguments of `fit`, its optimizers and its callbacks, held to Keras."""

import itertools
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from keras_twins import (
    IS_KERAS_3,
    assert_trains_alike,
    built,
    keras,
    labels,
    needs_tensorflow,
    normal,
    weights_of,
)

import mpi_trainer

X, Y = normal(22, 5), labels(3, 22)
callbacks, optimizers = keras.callbacks, keras.optimizers


def classifier(optimizer=lambda: optimizers.SGD(0.1)):
    def make():
        model = keras.Sequential(
            [keras.Input((5,)), keras.layers.Dense(6, "tanh"), keras.layers.Dense(3, "softmax")]
        )
        model.compile(optimizer(), "sparse_categorical_crossentropy", metrics=["accuracy"])
        return model

    return make


def check(arguments, make=None, **own):
    return assert_trains_alike(
        make or classifier(), X[:2], lambda: {"epochs": 2, **arguments()}, **own
    )


def arrays(**more):
    return {"x": X, "y": Y, "batch_size": 8, **more}


@pytest.mark.parametrize(
    "more",
    [
        {"class_weight": {0: 3.0, 1: 1.0, 2: 0.5}, "validation_split": 0.3},
        {"sample_weight": np.abs(normal(22)), "validation_data": (X[:5], Y[:5], np.abs(normal(5)))},
        {"initial_epoch": 2, "epochs": 6, "validation_split": 0.3, "validation_freq": 2},
    ],
)
def test_arguments_mean_what_they_mean_in_keras(more):
    check(lambda: arrays(**more))


class Warming(optimizers.schedules.LearningRateSchedule):
    def __call__(self, step):
        return 0.01 * (keras.ops if IS_KERAS_3 else keras.backend).cast(step + 1, "float32")


def decaying_kernels():
    optimizer = optimizers.AdamW(0.01, weight_decay=0.5, amsgrad=True)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    return optimizer


@pytest.mark.parametrize(
    "optimizer",
    [
        decaying_kernels,
        lambda: optimizers.RMSprop(0.01, momentum=0.5, centered=True),
        # In a graph, the newer Nadam of Keras 2 advances its momentum once for each variable.
        lambda: (
            optimizers.Nadam(optimizers.schedules.ExponentialDecay(0.05, 2, 0.5))
            if IS_KERAS_3
            else optimizers.legacy.Nadam()
        ),
        lambda: optimizers.SGD(Warming(), momentum=0.9, clipnorm=0.1),
        lambda: (optimizers if IS_KERAS_3 else optimizers.legacy).Adam(0.02),
    ],
)
def test_a_second_fit_goes_on_from_the_optimizers_state(optimizer):
    model, _ = check(arrays, classifier(optimizer), rounds=2)
    assert int(np.array(model.optimizer.iterations)) == 12


def test_built_in_callbacks():
    def arguments():
        stopping = callbacks.EarlyStopping(patience=3, restore_best_weights=True)
        plateau = callbacks.ReduceLROnPlateau(patience=1, factor=0.5)
        return arrays(epochs=30, validation_split=0.3, callbacks=[stopping, plateau])

    _, history = check(arguments, classifier(lambda: optimizers.SGD(0.8)))
    assert len(history.epoch) < 30


def test_own_callbacks_see_the_weights_and_steer_the_run():
    class Steering(callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            self.model.optimizer.learning_rate.assign(0.1 * (batch + 1))

        def on_epoch_end(self, epoch, logs=None):
            logs["norm"] = float(np.linalg.norm(weights_of(self.model)))
            self.model.set_weights([0.9 * array for array in self.model.get_weights()])
            self.model.stop_training = epoch == 2

    def arguments():
        scheduler = callbacks.LearningRateScheduler(lambda epoch: 0.2 / (epoch + 1))
        saving = callbacks.ModelCheckpoint("saved.weights.h5", save_weights_only=True)
        return arrays(epochs=9, callbacks=[scheduler, Steering(), saving])

    model, history = check(arguments, ranks=2)
    assert history.epoch == [0, 1, 2]
    trained = weights_of(model)
    model.load_weights("saved.weights.h5")
    assert np.array_equal(weights_of(model), trained)


class Rolling(keras.utils.Sequence):
    def __init__(self, shift=0):
        super().__init__()
        self.order, self.shift = np.arange(22), shift

    def __len__(self):
        return 3

    def __getitem__(self, index):
        rows = self.order[8 * index : 8 * index + 8]
        return X[rows], Y[rows]

    def on_epoch_end(self):
        self.order = np.roll(self.order, self.shift)


def forever():
    while True:
        yield from ((X[i : i + 4], Y[i : i + 4]) for i in range(0, 20, 4))


def test_sequence():
    check(lambda: {"x": Rolling(), "validation_data": (X, Y)}, ranks=3, workers=2)


def test_workers_see_what_on_epoch_end_has_changed():
    at_once, by_epoch = built(classifier(), X[:2]), built(classifier(), X[:2])
    sequence = Rolling(5)
    mpi_trainer.fit(at_once, sequence, epochs=2, shuffle=False, workers=2)
    for shift in (0, 5):
        by_epoch.fit(
            np.roll(X, shift, 0), np.roll(Y, shift), batch_size=8, shuffle=False, verbose=0
        )
    assert weights_of(at_once) == pytest.approx(weights_of(by_epoch), abs=1e-5)
    assert sequence.order[10] == 0


@needs_tensorflow
def test_a_sequence_that_calls_tensorflow_is_not_forked(capsys):
    import tensorflow as tf

    class Flipping(Rolling):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return tf.reverse(x, [1]).numpy(), y

    check(lambda: {"x": Flipping()})
    assert "calls TensorFlow" in capsys.readouterr().err


def test_generator():
    check(
        lambda: {
            "x": forever(),
            "steps_per_epoch": 5,
            "validation_data": (batch for batch in [(X, Y)] * 99),
            "validation_steps": 2,
        },
        ranks=2,
    )


@needs_tensorflow
def test_tf_data():
    import tensorflow as tf

    data = tf.data.Dataset.from_tensor_slices((X, Y)).filter(lambda _, y: y > 0)
    check(lambda: {"x": data.batch(4), "validation_data": data.batch(5)}, ranks=2)


def test_ctrl_c_leaves_the_weights_in_the_model():
    class Interrupting(Rolling):
        ends = itertools.count()

        def on_epoch_end(self):
            # The loader reads ahead, and so ends its first epochs before training starts.
            if next(self.ends) == 20:
                os.kill(os.getpid(), signal.SIGINT)

    model = built(classifier(), X[:2])
    before = weights_of(model)
    with pytest.raises(KeyboardInterrupt):
        mpi_trainer.fit(model, Interrupting(), epochs=10**6, ranks=2, verbose=0)
    assert not np.allclose(weights_of(model), before)
    assert int(np.array(model.optimizer.iterations)) >= 3


def test_errors_are_exceptions_with_trainers_message():
    with pytest.raises(mpi_trainer.TrainerError, match="sample 21 of 'y'") as caught:
        mpi_trainer.fit(built(classifier(), X[:2]), X, np.r_[Y[:-1], 7], ranks=2)
    assert caught.value.remedy


def test_plan_needs_no_data():
    planned = mpi_trainer.plan(built(classifier(), X[:2]), batch_size=64, memory_limit="1GiB")
    assert planned["parameters"] == 57


SCRIPT = """
    import os, signal, sys
    import keras, numpy as np, mpi_trainer

    keras.utils.set_random_seed(0)
    x = np.random.rand(32, 5)
    layers = [keras.layers.Dense(4, "tanh"), keras.layers.Dropout(0.2), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((5,)), *layers])
    model.compile("adam", "mse")
    warn = lambda epoch, _: epoch == int(sys.argv[1]) and os.kill(os.getpid(), signal.SIGUSR1)
    stop = keras.callbacks.LambdaCallback(on_epoch_end=warn)
    mpi_trainer.fit(model, x, x[:, :1], batch_size=8, epochs=1)
    history = mpi_trainer.fit(model, x, x[:, :1], batch_size=8, epochs=4, callbacks=[stop])
    values = [*history.history["loss"], *model.get_weights()[0].ravel()]
    np.save(f"{sys.argv[2]}-{os.environ.get('OMPI_COMM_WORLD_RANK', 0)}", values)
"""


def test_the_same_script_runs_under_mpirun_and_is_requeued():
    Path("train.py").write_text(textwrap.dedent(SCRIPT))
    mpirun = ["mpirun", "-np", "2", "--oversubscribe", "--allow-run-as-root"]
    queued = {**os.environ, "TRAINER_RUN": "queued"}
    subprocess.run([sys.executable, "train.py", "-1", "alone"], check=True)
    assert (
        subprocess.run([*mpirun, sys.executable, "train.py", "1", "ranks"], env=queued).returncode
        == 75
    )
    subprocess.run([*mpirun, sys.executable, "train.py", "-1", "ranks"], env=queued, check=True)
    assert np.array_equal(np.load("ranks-0.npy"), np.load("ranks-1.npy"))
    assert np.load("ranks-0.npy") == pytest.approx(np.load("alone-0.npy"), rel=1e-4)
