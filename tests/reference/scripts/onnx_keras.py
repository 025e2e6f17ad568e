"""Writes Keras's models as ONNX files into a folder, for onnx_import.py.

Run it with Keras 2 and with Keras 3, each with tf2onnx.
"""

import sys
from pathlib import Path

import keras
import tf2onnx
from keras import layers


def images() -> keras.Model:
    x = keras.Input((9, 9, 1), name="x")
    y = layers.Conv2D(4, 3, 2, "same", activation="relu", name="stem")(layers.Rescaling(0.5)(x))
    y = layers.BatchNormalization(gamma_initializer="uniform", beta_initializer="uniform")(y)
    y = layers.Concatenate()([y, layers.SeparableConv2D(2, 3, padding="same")(y)])
    y = layers.UpSampling2D()(layers.MaxPooling2D(padding="same")(y))
    y = layers.Conv2DTranspose(2, 3, 2, "same", bias_initializer="uniform")(y)
    y = layers.Flatten()(layers.AveragePooling2D(3)(y))
    return keras.Model(x, layers.Dense(3, "softmax", bias_initializer="uniform", name="head")(y))


def sequences() -> keras.Model:
    x = keras.Input((6, 2), name="x")
    y = layers.Conv1D(4, 3, padding="causal", bias_initializer="uniform")(x)
    y = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(y)
    y = layers.Dense(4, "tanh", bias_initializer="uniform")(y)
    return keras.Model(x, layers.Dense(3, "softmax")(layers.GRU(3)(y)))


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    folder = Path(sys.argv[1])
    if keras.__version__.startswith("2"):
        for make in (images, sequences):
            path = folder / f"keras_{make.__name__}.onnx"
            tf2onnx.convert.from_keras(make(), opset=15, output_path=str(path))
    else:
        model = sequences()
        model(keras.ops.zeros((1, 6, 2)))
        model.export(str(folder / "keras_loop.onnx"), format="onnx", verbose=False)
