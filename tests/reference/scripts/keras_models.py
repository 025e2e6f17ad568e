"""Small models that between them hold every layer, for Keras 2 and Keras 3 alike.

Each function gives a compiled model. Sizes are odd, and kernels often even, because that is where
padding rules differ.
"""

from collections.abc import Callable
from typing import Any

import keras
import numpy
import tensorflow
from keras import layers, regularizers

IS_KERAS_3 = keras.__version__.startswith("3")
ops = keras.ops if IS_KERAS_3 else tensorflow


def compiled(inputs: Any, outputs: Any, loss: Any = "mse", **arguments: Any) -> Any:
    model = keras.Model(inputs, outputs)
    model.compile(keras.optimizers.SGD(0.02, momentum=0.9), loss=loss, **arguments)
    return model


def joined(tensors: list[Any]) -> Any:
    return layers.Concatenate()([layers.Flatten()(tensor) for tensor in tensors])


def chain(x: Any, *steps: Any) -> Any:
    for step in steps:
        x = step(x)
    return x


def convolutions_1d() -> Any:
    x = keras.Input((11, 4))
    branches = [
        [layers.Conv1D(3, 4, strides=2, padding="same"), layers.MaxPooling1D(2, 1, "same")],
        [
            layers.Conv1D(2, 3, padding="causal", dilation_rate=2),
            layers.AveragePooling1D(4, 3, "same"),
        ],
        [layers.Conv1DTranspose(2, 4, strides=3, padding="same"), layers.Cropping1D((20, 3))],
        [layers.Conv1DTranspose(2, 3, strides=2), layers.GlobalMaxPooling1D()],
        [layers.DepthwiseConv1D(2, strides=2, depth_multiplier=2), layers.ZeroPadding1D((1, 2))],
        [layers.SeparableConv1D(3, 4, strides=2, padding="same"), layers.UpSampling1D(2)],
        [layers.Conv1D(4, 2, groups=2, use_bias=False), layers.GlobalAveragePooling1D()],
    ]
    first = layers.Dense(4)(x)
    return compiled(x, joined([chain(first, *branch) for branch in branches]))


def convolutions_2d() -> Any:
    x = keras.Input((7, 5, 2))
    branches = [
        [
            layers.Conv2D(2, (2, 4), strides=(2, 1), padding="same"),
            layers.MaxPooling2D(3, 2, "same"),
        ],
        [
            layers.Conv2D(2, 3, dilation_rate=2, padding="same"),
            layers.AveragePooling2D(2, padding="same"),
        ],
        [
            layers.Conv2DTranspose(1, (4, 3), strides=2, padding="same"),
            layers.Cropping2D(((5, 2), (3, 1))),
        ],
        [layers.Conv2DTranspose(2, 2, strides=3), layers.GlobalAveragePooling2D(keepdims=True)],
        [
            layers.DepthwiseConv2D(4, strides=2, padding="same", depth_multiplier=2),
            layers.GlobalMaxPooling2D(),
        ],
        [
            layers.SeparableConv2D(1, (3, 2), strides=2, depth_multiplier=2),
            layers.ZeroPadding2D(((1, 0), (0, 2))),
        ],
        [layers.Conv2D(1, 4), layers.UpSampling2D((2, 3), interpolation="bilinear")],
        [layers.Conv2D(1, 4), layers.UpSampling2D((1, 2)), layers.SpatialDropout2D(0.0)],
    ]
    first = layers.BatchNormalization(momentum=0.5)(layers.Conv2D(3, 1)(x))
    return compiled(x, joined([chain(first, *branch) for branch in branches]))


def convolutions_3d() -> Any:
    x = keras.Input((5, 4, 3, 2))
    branches = [
        [layers.Conv3D(2, (2, 3, 2), strides=2, padding="same"), layers.UpSampling3D((1, 2, 1))],
        [
            layers.Conv3DTranspose(1, (3, 2, 4), strides=2, padding="same"),
            layers.MaxPooling3D(3, 3, "same"),
        ],
        [
            layers.ZeroPadding3D(((1, 0), (0, 1), (1, 1))),
            layers.AveragePooling3D(2),
            layers.GlobalMaxPooling3D(),
        ],
        [layers.Cropping3D(((1, 2), (0, 1), (1, 0))), layers.GlobalAveragePooling3D()],
    ]
    first = layers.Dense(2)(x)
    return compiled(x, joined([chain(first, *branch) for branch in branches]))


def channels_first() -> Any:
    """TensorFlow 2.15 has no such convolution or pooling for the CPU."""
    first = {"data_format": "channels_first"}
    windows = first if IS_KERAS_3 else {}
    x = keras.Input((2, 7, 5))
    y = chain(
        x,
        layers.ZeroPadding2D(((1, 0), (0, 1)), **first),
        layers.Conv2D(3, (2, 3), padding="same", activation="tanh", **windows),
        layers.BatchNormalization(axis=1, momentum=0.5),
        layers.UpSampling2D((1, 2), **first),
        layers.Cropping2D(((0, 1), (2, 1)), **first),
        layers.MaxPooling2D(**windows),
    )
    pooled = layers.GlobalAveragePooling2D(**first)(y)
    return compiled(x, layers.Concatenate()([layers.Flatten(**first)(y), pooled]))


def activations() -> Any:
    names = "relu tanh sigmoid softmax elu selu gelu swish mish softplus softsign exponential"
    names += " hard_sigmoid linear"
    if IS_KERAS_3:
        names += " relu6 leaky_relu hard_silu log_softmax hard_tanh log_sigmoid"
    x = keras.Input((3, 4))
    y = layers.Rescaling(1.5, 0.2)(layers.Dense(3)(x))
    functions = [layers.Activation(name) for name in names.split()]
    functions += [
        layers.LeakyReLU(0.1),
        layers.PReLU(shared_axes=[1]),
        layers.ELU(0.7),
        layers.ReLU(1.0),
        layers.ReLU(negative_slope=0.2, threshold=0.3),
        layers.Softmax(axis=1),
        layers.Dense(2, activation=layers.LeakyReLU(0.2)),
    ]
    return compiled(x, joined([function(y) for function in functions]))


def normalizations() -> Any:
    x = keras.Input((5, 6))
    adapted = layers.Normalization()
    adapted.adapt(numpy.random.default_rng(1).normal(1, 2, (8, 5, 6)))
    penalties = {"kernel_regularizer": regularizers.L1L2(0.01, 0.02), "bias_regularizer": "l2"}
    y = layers.Dense(6, activity_regularizer=regularizers.L2(0.002), **penalties)(adapted(x))
    branches = [
        [layers.BatchNormalization(momentum=0.6, scale=False), layers.GaussianNoise(0.0)],
        [layers.LayerNormalization(axis=[1, 2]), layers.Permute((2, 1))],
        [layers.LayerNormalization(center=False), layers.Reshape((3, -1))],
        [layers.GroupNormalization(3, gamma_regularizer="l1"), layers.Dropout(0.0)],
        [layers.GroupNormalization(1)],
        [layers.Normalization(axis=None, mean=0.5, variance=4.0)],
        [layers.GlobalMaxPooling1D(), layers.RepeatVector(2)],
    ]
    return compiled(x, joined([chain(y, *branch) for branch in branches]))


def merges() -> Any:
    inputs = [keras.Input((3, 4)), keras.Input((3, 2))]
    a, b = (layers.Dense(3, "tanh")(x) for x in inputs)
    kinds = ["Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum"]
    merged = [getattr(layers, kind)()([a, b]) for kind in kinds]
    merged += [
        layers.Concatenate(axis=1)([a, b, a]),
        layers.Dot((1, 2))([a, b]),
        layers.Dot(2, normalize=True)([a, b]),
        layers.Multiply()([a, layers.GlobalAveragePooling1D(keepdims=True)(b)]),
    ]
    return compiled(inputs, joined(merged))


def arithmetic() -> Any:
    x = keras.Input((5, 3))
    a, b = layers.Dense(3, "tanh")(x / 2), layers.Dense(3)(x - numpy.array([0.1, 0.2, 0.3], "f4"))
    total, mean, join = (
        (ops.sum, ops.mean, ops.concatenate)
        if IS_KERAS_3
        else (ops.reduce_sum, ops.reduce_mean, ops.concat)
    )
    results = [
        (1 - abs(a - b)) ** 2 * 0.1,
        -a * b + 2 / (3 + a),
        ops.sqrt(total(ops.square(a - b), axis=1, keepdims=True)),
        join([a[:, -1, :], mean(ops.exp(a), axis=-1)], axis=-1),
        ops.maximum(b[..., ::-1], 0.1)[:, 1:4:2],
        ops.transpose(ops.reshape(a, (-1, 3, 5)), (0, 2, 1)),
        ops.where(a > b, a, b * 0.5) + ops.cast(a > 0, "float32"),
    ]
    return compiled(x, joined(results))


def recurrent() -> Any:
    x = keras.Input((5, 3))
    sequence, hidden, cell = layers.LSTM(3, return_sequences=True, return_state=True)(x)
    both = layers.Bidirectional(layers.GRU(2, return_sequences=True, return_state=True))(sequence)
    results = [
        layers.LSTM(3, go_backwards=True)(sequence, initial_state=[hidden, cell]),
        layers.LSTM(2, activation="relu", recurrent_activation="hard_sigmoid")(x),
        layers.GRU(3, reset_after=False, return_sequences=True)(x, initial_state=hidden),
        layers.GRU(2, use_bias=False)(both[0], initial_state=both[2]),
        layers.SimpleRNN(2, return_sequences=True, recurrent_regularizer="l2")(x),
        layers.Bidirectional(layers.LSTM(2), merge_mode="ave")(x),
        layers.Bidirectional(layers.SimpleRNN(2), backward_layer=layers.GRU(2, go_backwards=True))(
            x
        ),
        layers.RNN(layers.LSTMCell(2))(x),
        layers.TimeDistributed(layers.Dense(2))(both[0]),
    ]
    return compiled(x, joined(results))


def masking() -> Any:
    """Not for Keras 3.16.0, which alone loses the mask after a recurrent layer."""
    tokens, padded = (
        keras.Input((6,), name="tokens", dtype="int32"),
        keras.Input((6, 2), name="padded"),
    )
    words = layers.Embedding(7, 3, mask_zero=True)(tokens)
    steps = layers.Dense(3)(layers.Masking()(padded))
    results = [
        chain(words, layers.Bidirectional(layers.LSTM(2, return_sequences=True)), layers.GRU(2)),
        layers.GlobalAveragePooling1D()(words),
        chain(steps, layers.LSTM(2, return_sequences=True), layers.SimpleRNN(2)),
        layers.GRU(2)(layers.Add()([words, steps])),
        layers.LSTM(2)(layers.Concatenate()([words, steps])),
        layers.LSTM(2, return_sequences=True, return_state=True)(steps)[2],
        layers.Flatten()(layers.GRU(2, return_sequences=True, go_backwards=True)(words)),
        layers.Flatten()(layers.Bidirectional(layers.GRU(2, return_sequences=True))(steps)),
        layers.GRU(2, reset_after=False, recurrent_activation="hard_sigmoid")(words * 2),
        chain(steps, layers.TimeDistributed(layers.Dense(2)), layers.GRU(2)),
    ]
    return compiled([tokens, padded], layers.Concatenate()(results))


def nested() -> Any:
    """Shared, nested and partly frozen, with dicts at both ends and weighted losses."""
    frame = keras.Input((4, 2))
    y = layers.Conv1D(2, 2, padding="same", trainable=False)(frame)
    y = layers.BatchNormalization(momentum=0.5)(y)
    y = layers.Conv1D(2, 2, padding="same")(y)
    frozen = keras.Sequential([layers.Dense(2), layers.BatchNormalization(), layers.Dense(2)])
    frozen.trainable = False
    y = frozen(layers.Add()([y, frame]))
    # Keras 3 then trains this layer. Keras 2 could not load its own file.
    frozen.layers[2].trainable = IS_KERAS_3
    branch = keras.Model(
        frame, [layers.Flatten()(y), layers.GlobalMaxPooling1D()(y)], name="branch"
    )

    inputs = {
        "right": keras.Input((4, 2), name="right"),
        "left": keras.Input((3, 4, 2), name="left"),
    }
    # Keras 2 runs a model in TimeDistributed twice a step, which would move the statistics twice.
    per_frame = keras.Sequential(
        [layers.Conv1D(2, 1), layers.BatchNormalization(momentum=0.5, trainable=IS_KERAS_3)]
    )
    clip = layers.TimeDistributed(per_frame)(inputs["left"])
    if not IS_KERAS_3:
        clip = layers.TimeDistributed(layers.BatchNormalization(momentum=0.5))(clip)
    left = branch(layers.Reshape((4, 2))(layers.MaxPooling2D((3, 1))(clip)))
    right = branch(inputs["right"])
    shared = layers.Dense(2, "tanh")
    distance = layers.Subtract()([shared(left[0]), shared(right[0])])
    outputs = {
        "same": layers.Dense(1, "sigmoid", name="same")(distance),
        "kind": layers.Dense(3, "softmax", name="kind")(layers.Concatenate()([left[1], right[1]])),
    }
    loss = {
        "same": "binary_crossentropy",
        "kind": keras.losses.CategoricalCrossentropy(label_smoothing=0.1),
    }
    metrics = {"same": ["mae"], "kind": ["accuracy"]}
    return compiled(inputs, outputs, loss, loss_weights={"same": 2.0, "kind": 0.5}, metrics=metrics)


def overlapping() -> Any:
    """One layer within two nested models."""
    shared = layers.Dense(3, "tanh")
    x, inner = keras.Input((3,)), keras.Input((3,))
    encoder = keras.Model(inner, layers.Dense(3)(shared(inner)))
    decoder = keras.Sequential([keras.Input((3,)), shared, layers.Dense(3)])
    return compiled(x, decoder(encoder(x)))


def sequential() -> Any:
    model = keras.Sequential(
        [
            keras.Input((6, 5, 1)),
            layers.Conv2D(3, 2, activation="relu"),
            layers.BatchNormalization(momentum=0.5),
            layers.Flatten(),
            layers.Dense(4, "tanh"),
            layers.Dense(3, "softmax", name="head"),
        ]
    )
    model.compile(keras.optimizers.SGD(0.02, 0.9), "categorical_crossentropy", metrics=["accuracy"])
    return model


MODELS: list[Callable[[], Any]] = [
    convolutions_1d,
    convolutions_2d,
    convolutions_3d,
    channels_first,
    activations,
    normalizations,
    merges,
    arithmetic,
    recurrent,
    masking,
    nested,
    overlapping,
    sequential,
]
