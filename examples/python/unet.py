"""A U-Net with a Lambda layer, a metric of its own and callbacks, on discs that it draws itself."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import mpi_trainer

random = np.random.default_rng(0)
rows, columns = np.mgrid[:64, :64]
centres = random.uniform(12, 52, (2, 256, 1, 1))
masks = (np.hypot(rows - centres[0], columns - centres[1]) < 10)[..., None]
images = (masks * 60 + random.integers(0, 160, masks.shape)).astype(np.uint8)


def dice(y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    y_true = tf.cast(y_true, "float32")
    return (2 * tf.reduce_sum(y_true * y_pred) + 1) / (tf.reduce_sum(y_true + y_pred) + 1)


def block(x: tf.Tensor, filters: int) -> tf.Tensor:
    x = layers.Conv2D(filters, 3, padding="same", activation="relu")(x)
    return layers.Conv2D(filters, 3, padding="same", activation="relu")(x)


inputs = keras.Input((64, 64, 1))
x = layers.Lambda(lambda pixels: pixels / 255)(inputs)
skips = []
for filters in (8, 16, 32, 64):
    skips.append(block(x, filters))
    x = layers.MaxPooling2D()(skips[-1])
x = block(x, 128)
for skip in reversed(skips):
    x = layers.Conv2DTranspose(skip.shape[-1], 2, strides=2)(x)
    x = block(layers.concatenate([x, skip]), skip.shape[-1])
model = keras.Model(inputs, layers.Conv2D(1, 1, activation="sigmoid")(x))
model.compile("adam", "binary_crossentropy", metrics=[dice])

callbacks = [
    keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True),
    keras.callbacks.ModelCheckpoint("unet.weights.h5", save_best_only=True, save_weights_only=True),
    keras.callbacks.CSVLogger("unet.csv"),
]
history = mpi_trainer.fit(
    model, images, masks, ranks=2, batch_size=8, epochs=8, validation_split=0.1, callbacks=callbacks
)
print("The best Dice was", max(history.history["val_dice"]))
