"""More models for keras_models.py: attention, and the layers and options that came with it."""

from collections.abc import Callable
from typing import Any

import keras
from keras import constraints, layers
from keras_models import IS_KERAS_3, chain, compiled, joined, ops


def attention() -> Any:
    x, memory, image = keras.Input((5, 4)), keras.Input((3, 6)), keras.Input((2, 3, 4))
    y, key = layers.Dense(4)(x), layers.Dense(4)(memory)
    shared = layers.MultiHeadAttention(2, 3, kernel_regularizer="l2")
    allowed = ops.matmul(x, ops.transpose(x, (0, 2, 1))) > -1
    results = [
        shared(y, y, use_causal_mask=True),
        shared(y, y),
        shared(y, y, attention_mask=allowed),
        *layers.MultiHeadAttention(3, 2, 5, use_bias=False, output_shape=(2, 3))(
            y, value=memory, key=key, return_attention_scores=True
        ),
        layers.MultiHeadAttention(2, 2)(image, image),
        layers.MultiHeadAttention(1, 2, attention_axes=(1,))(image, image),
        layers.Attention(use_scale=True)([y, memory, key], use_causal_mask=True),
        *layers.Attention(use_scale=True, score_mode="concat")(
            [y, key], return_attention_scores=True
        ),
        layers.AdditiveAttention()([y, key]),
    ]
    if IS_KERAS_3:
        results += [
            layers.GroupQueryAttention(3, 4, 2)(y, key, use_causal_mask=True),
            *layers.GroupQueryAttention(2, 2, 1, use_gate=True)(y, y, return_attention_scores=True),
            layers.MultiHeadAttention(2, 2, sliding_window=2, use_gate=True)(y, y),
            layers.RMSNormalization()(y),
            ops.einsum("bij,bkj->bik", y, key),
        ]
    return compiled([x, memory, image], joined(results) * 0.5)


def masked_attention() -> Any:
    tokens = keras.Input((6,), name="tokens", dtype="int32")
    padded = keras.Input((6, 2), name="padded")

    def words() -> Any:
        return layers.Embedding(7, 4, mask_zero=True)(tokens)

    def steps() -> Any:
        return layers.Dense(4)(layers.Masking()(padded))

    def block(x: Any) -> Any:
        attended = layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True)
        return layers.LayerNormalization()(layers.Add()([x, attended]))

    results = [
        layers.MultiHeadAttention(2, 3)(words(), steps()),
        *layers.MultiHeadAttention(2, 3)(steps(), words(), return_attention_scores=True),
        layers.GlobalAveragePooling1D()(block(block(words()))),
        layers.Attention()([words(), steps()]),
        layers.GRU(2)(layers.AdditiveAttention()([steps(), words()], use_causal_mask=True)),
        layers.RNN([layers.GRUCell(3), layers.LSTMCell(2)], go_backwards=True)(words()),
    ]
    if IS_KERAS_3:
        results.append(layers.GroupQueryAttention(2, 4, 2)(words(), steps()))
    return compiled([tokens, padded], joined(results))


def einsum_and_constraints() -> Any:
    x, tokens = keras.Input((3, 4)), keras.Input((6,), name="tokens", dtype="int32")
    y = layers.ActivityRegularization(0.001, 0.002)(layers.Dense(4)(x))
    within = constraints.MinMaxNorm(0.5, 0.7, 0.5, axis=[0, 1])
    results = [
        layers.EinsumDense("abc,cde->abde", (None, 2, 3), "tanh", "de")(y),
        layers.EinsumDense("...c,cd->...d", 3, bias_axes="d")(y),
        layers.EinsumDense("abc,bcd->abd", (3, 2), bias_axes="b")(y),
        layers.EinsumDense("ab...,bd->ad...", 2, bias_axes="d")(y),
        layers.Dense(3, kernel_constraint=constraints.MaxNorm(0.8), bias_constraint="non_neg")(y),
        layers.Conv1D(2, 2, kernel_constraint=within)(y),
        layers.GRU(2, recurrent_constraint="unit_norm")(y),
        layers.SpectralNormalization(layers.Dense(3, "tanh"))(y),
        layers.SpectralNormalization(layers.Conv1D(2, 2), power_iterations=2)(y),
        layers.AlphaDropout(0.0)(y),
    ]
    for mode in ("multi_hot", "count", "one_hot"):
        indices = tokens[:, :1] if mode == "one_hot" else tokens
        results.append(layers.Dense(2)(layers.CategoryEncoding(7, mode)(indices)))
    return compiled([x, tokens], joined(results), run_eagerly=not IS_KERAS_3)


def frames() -> Any:
    clip = keras.Input((3, 5, 4, 2))
    x = layers.Dense(2)(clip)
    maps, hidden, cell = layers.ConvLSTM2D(
        2, (3, 2), padding="same", return_sequences=True, return_state=True
    )(x)
    rows = layers.Reshape((3, 40))(maps)
    cells = [layers.LSTMCell(3), layers.GRUCell(2), layers.LSTMCell(2)]
    stack = layers.RNN(cells, return_sequences=True)
    results = [
        layers.ConvLSTM2D(2, 1, go_backwards=True)(x, initial_state=[hidden, cell]),
        layers.Bidirectional(layers.ConvLSTM2D(1, 2, strides=2))(maps),
        layers.ConvLSTM1D(2, 3, dilation_rate=2)(layers.Reshape((3, 20, 2))(x)),
        stack(rows),
        layers.Resizing(7, 3, "bicubic")(hidden),
        chain(cell, layers.UpSampling2D((1, 2), interpolation="bicubic")),
    ]
    return compiled(clip, joined(results))


MODELS: list[Callable[[], Any]] = [attention, masked_attention, einsum_and_constraints, frames]
