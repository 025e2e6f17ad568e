"""The user's own layers, losses and metrics, held to Keras."""

import numpy as np
import pytest
from keras_twins import (
    IS_KERAS_3,
    ON_TENSORFLOW,
    assert_trains_alike,
    built,
    keras,
    labels,
    needs_keras_3,
    needs_tensorflow,
    normal,
)

import mpi_trainer

layers = keras.layers
tf = pytest.importorskip("tensorflow") if ON_TENSORFLOW else None


def compiled(model, loss="mse", **more):
    model.compile(keras.optimizers.SGD(0.05), loss, **more)
    return model


def check(make, x, y, **own):
    sample = [array[:2] for array in x] if isinstance(x, list) else x[:2]
    return assert_trains_alike(
        make,
        sample,
        lambda: {"x": x, "y": y, "batch_size": 4, "epochs": 2, "validation_split": 0.25},
        **own,
    )


@needs_tensorflow
def test_unet_with_lambda_and_dice_on_three_ranks():
    def dice(y_true, y_pred):
        y_true, y_pred = tf.reshape(tf.cast(y_true, "float32"), [-1]), tf.reshape(y_pred, [-1])
        return (2 * tf.reduce_sum(y_true * y_pred) + 1) / (tf.reduce_sum(y_true + y_pred) + 1)

    def loss(y_true, y_pred):
        return keras.losses.binary_crossentropy(y_true, y_pred) + 1 - dice(y_true, y_pred)

    def make():
        image = keras.Input((8, 8, 1))
        skip = layers.Conv2D(3, 3, padding="same", activation=tf.nn.leaky_relu)(
            layers.Lambda(lambda x: x / 255)(image)
        )
        low = layers.BatchNormalization()(
            layers.Conv2D(4, 3, padding="same")(layers.MaxPooling2D()(skip))
        )
        up = layers.Lambda(lambda x: tf.image.resize(x, (8, 8)))(low)
        mask = layers.Conv2D(1, 1, activation="sigmoid")(layers.concatenate([up, skip]))
        return compiled(keras.Model(image, mask), loss, metrics=[dice, "accuracy"])

    x = labels(256, 16, 8, 8, 1).astype("uint8")
    check(make, x, (x > 150).astype("float32"), ranks=3)


@needs_tensorflow
def test_subclassed_transformer_with_weights_of_its_own():
    class Tokens(layers.Layer):
        def build(self, shape):
            self.token = self.add_weight(name="token", shape=(1, 1, 6), initializer="random_normal")
            self.heat = self.add_weight(name="heat", shape=(), initializer="ones")
            self.positions = layers.Embedding(6, 6)

        def call(self, x):
            x = tf.concat([tf.tile(self.token, [tf.shape(x)[0], 1, 1]), x], 1)
            return x * tf.exp(self.heat) + self.positions(tf.range(tf.shape(x)[1]))

    class Network(keras.Model):
        def __init__(self):
            super().__init__()
            self.words, self.tokens = layers.Embedding(9, 6), Tokens()
            self.project, self.norm = layers.Dense(18), layers.LayerNormalization()
            self.attend = layers.MultiHeadAttention(2, 3)

        def call(self, ids, training=False):
            x = self.tokens(self.words(ids))
            heads = tf.transpose(
                tf.reshape(self.project(x), (tf.shape(x)[0], -1, 6, 3)), [0, 2, 1, 3]
            )
            query, key, value = tf.split(heads, 3, axis=1)
            causal = tf.linalg.band_part(tf.ones((6, 6)), -1, 0)
            scores = tf.matmul(query, key, transpose_b=True) / tf.sqrt(
                tf.cast(tf.shape(key)[-1], "float32")
            )
            mixed = tf.einsum("bhij,bhjd->bihd", tf.nn.softmax(scores - 1e9 * (1 - causal)), value)
            x = x + tf.reshape(self.norm(tf.reshape(mixed, (-1, 6))), (-1, 6, 6))
            x = self.attend(x, x, use_causal_mask=True)[:, -1] * (0.5 if training else 1.0)
            return tf.matmul(x, self.words.embeddings, transpose_b=True)

    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    check(lambda: compiled(Network(), loss), labels(9, 16, 5), labels(9, 16), ranks=2)


@needs_keras_3
def test_keras_ops_on_any_back_end():
    ops = keras.ops

    class Gate(layers.Layer):
        def build(self, shape):
            self.kernel = self.add_weight(
                shape=(shape[-1], 4), regularizer=keras.regularizers.L2(0.1)
            )
            self.scale = self.add_weight(shape=(4,), initializer="zeros")

        def call(self, x):
            return ops.tanh(ops.matmul(x, self.kernel)) * ops.exp(self.scale)

    def pinball(y_true, y_pred):
        error, levels = y_true - y_pred, ops.convert_to_tensor([0.1, 0.5, 0.9])
        return ops.mean(ops.maximum(levels * error, (levels - 1) * error), axis=-1)

    def make():
        left, right = keras.Input((3, 5)), keras.Input((3, 5))
        shared = keras.Sequential([layers.Dense(6, "relu"), Gate()])
        both = ops.concatenate([ops.abs(shared(left) - shared(right)), left[..., :2]], axis=-1)
        return compiled(
            keras.Model([left, right], layers.Dense(3)(ops.mean(both, axis=1))), pinball
        )

    check(make, [normal(16, 3, 5), normal(16, 3, 5, seed=1)], normal(16, 1))


@needs_tensorflow
def test_masks_pass_through_a_custom_layer():
    class Doubled(layers.Layer):
        def __init__(self):
            super().__init__()
            self.supports_masking = True

        def call(self, x):
            return 2 * x + 1

    def make():
        parts = [layers.Embedding(4, 3, mask_zero=True), Doubled(), layers.LSTM(3), layers.Dense(1)]
        return compiled(keras.Sequential([keras.Input((6,), dtype="int32"), *parts]))

    check(make, labels(4, 16, 6), normal(16, 1))


def test_frozen_base_keeps_its_statistics():
    def make():
        base = keras.Sequential(
            [keras.Input((5,)), layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.5)]
        )
        base.trainable = False
        x = keras.Input((5,))
        base.layers[-1].rate = 0 if IS_KERAS_3 else 0.5  # Keras 3 overrules training=False in fit.
        return compiled(keras.Model(x, layers.Dense(2)(base(x, training=False))))

    check(make, normal(16, 5), normal(16, 2))


@needs_tensorflow
def test_several_outputs_and_a_metric_with_state():
    class F1(keras.metrics.Metric):
        def __init__(self):
            super().__init__(name="f1")
            self.precision, self.recall = keras.metrics.Precision(), keras.metrics.Recall()

        def update_state(self, y_true, y_pred, sample_weight=None):
            self.precision.update_state(y_true, y_pred)
            self.recall.update_state(y_true, y_pred)

        def result(self):
            precision, recall = self.precision.result(), self.recall.result()
            return 2 * precision * recall / (precision + recall + 1e-7)

        def reset_state(self):
            self.precision.reset_state()
            self.recall.reset_state()

    class Focal(keras.losses.Loss):
        def call(self, y_true, y_pred):
            right = tf.reduce_sum(
                tf.one_hot(tf.cast(tf.reshape(y_true, [-1]), "int32"), 3) * y_pred, -1
            )
            return -tf.pow(1 - right, 2) * tf.math.log(right)

    def make():
        x = keras.Input((5,))
        hidden = layers.Dense(4, "tanh")(x)
        kind = layers.Lambda(tf.nn.softmax, name="kind")(layers.Dense(3)(hidden))
        model = keras.Model(x, [layers.Dense(1, "sigmoid", name="yes")(hidden), kind])
        metrics = {"yes": [F1()], "kind": ["sparse_categorical_accuracy"]}
        return compiled(
            model, ["binary_crossentropy", Focal()], loss_weights=[1, 0.3], metrics=metrics
        )

    check(make, normal(16, 5), [labels(2, 16, 1), labels(3, 16)])


@needs_tensorflow
def test_draws_in_a_custom_layer_are_normal():
    model = compiled(
        keras.Sequential(
            [
                keras.Input((50,)),
                layers.Dense(50),
                layers.Lambda(lambda x: 0 * x + 3 * tf.random.normal(tf.shape(x))),
            ]
        )
    )
    history = mpi_trainer.fit(model, normal(200, 50), np.zeros((200, 50)), verbose=0)
    assert history.history["loss"][0] == pytest.approx(9, rel=0.05)


def with_layer(layer):
    parts = [layers.Dense(4, name="first"), layer, layers.Dense(1)]
    return built(lambda: compiled(keras.Sequential([keras.Input((4,)), *parts])), normal(2, 4))


@needs_tensorflow
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x - tf.reduce_mean(x, axis=0), "sums over the batch"),
        (lambda x: tf.reverse(x, [0]), "batch axis"),
        (lambda x: tf.math.lgamma(x), "Lgamma"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_line(function, cause):
    class Own(layers.Layer):
        def compute_output_shape(self, shape):
            return shape

        def call(self, x):
            return function(x)

    line = function.__code__.co_firstlineno
    with pytest.raises(mpi_trainer.TrainerError, match=f"test_keras_tracing.py:{line}, .*{cause}"):
        mpi_trainer.fit(with_layer(Own()), normal(8, 4), normal(8, 1))


@needs_tensorflow
def test_a_branch_on_the_data_is_refused_with_its_line():
    class Own(layers.Layer):
        def compute_output_shape(self, shape):
            return shape

        def call(self, x):
            if tf.reduce_max(x) > 0:
                x = -x
            return x

    with pytest.raises(mpi_trainer.TrainerError, match=r"py:\d+, in `if tf.* branches on the data"):
        mpi_trainer.fit(with_layer(Own()), normal(8, 4), normal(8, 1))


@needs_tensorflow
def test_the_self_check_names_the_first_layer_that_differs():
    layer = layers.Lambda(lambda x: x * float(np.log(x.shape[0] or 2)), name="by_batch_size")
    with pytest.raises(mpi_trainer.TrainerError, match=r"outputs differ .* 'by_batch_size'"):
        mpi_trainer.fit(with_layer(layer), normal(8, 4), normal(8, 1))


@needs_tensorflow
def test_the_self_check_sees_a_custom_gradient():
    @tf.custom_gradient
    def reversed_gradient(x):
        return tf.identity(x), lambda gradient: -gradient

    with pytest.raises(mpi_trainer.TrainerError, match="gradient of 'first'"):
        mpi_trainer.fit(with_layer(layers.Lambda(reversed_gradient)), normal(8, 4), normal(8, 1))
