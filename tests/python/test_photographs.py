"""The transforms for photographs against Keras's and torchvision's, with the draws given.

A range with equal bounds gives a draw. Where only a sign is left, either result will do.
"""

import json
import os
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"  # It starts sooner.

import keras
import numpy as np
import pytest
import torch
from PIL import Image
from program import augmented, batch_of, refusal, trainer, weights_of
from torchvision.transforms import InterpolationMode, autoaugment, functional

RANDOM = np.random.default_rng(0)
PHOTO = np.asarray(
    Image.fromarray(RANDOM.integers(20, 230, (6, 7, 3), np.uint8)).resize((37, 30), Image.BICUBIC)
)
UNIT = PHOTO.astype(np.float32) / 255


def as_tensor(image):
    return torch.from_numpy(image.copy()).permute(2, 0, 1)


def as_image(tensor):
    return tensor.permute(1, 2, 0).numpy().astype(np.float32)


def by_keras(layer, image, **drawn):
    drawn = {key: torch.tensor(value) for key, value in drawn.items()}
    return layer.transform_images(torch.from_numpy(image[None]), drawn, True)[0].numpy()


def assert_takes_each(results, expected, tolerance):
    errors = np.array([[np.abs(result - one).max() for one in expected] for result in results])
    assert errors.min(axis=1).max() <= tolerance
    assert errors.min(axis=0).max() <= tolerance


def test_shear():
    layer = keras.layers.RandomShear(0.3, 0.1, fill_mode="nearest")
    expected = [
        by_keras(layer, UNIT, shear_factor=[[x, y]]) for x in (0.3, -0.3) for y in (0.1, -0.1)
    ]
    shear = {"x_factor": [0.3, 0.3], "y_factor": [0.1, 0.1], "fill_mode": "nearest"}
    assert_takes_each(augmented(UNIT, [{"RandomShear": shear}], count=32), expected, 1e-4)


@pytest.mark.parametrize(("image", "scale", "tolerance"), [(UNIT, 1, 1e-4), (PHOTO, 255, 1)])
def test_colour_jitter(image, scale, tolerance):
    saturated = by_keras(keras.layers.RandomSaturation(0.7, (0, 1)), UNIT, factor=[0.7 / 0.3])
    jitter = {"saturation_factor": [0.7, 0.7], "value_range": [0, scale]}
    assert_takes_each(
        augmented(image, [{"RandomColorJitter": jitter}]), [saturated * scale], tolerance
    )
    turned = [by_keras(keras.layers.RandomHue(0.6, (0, 1)), UNIT, factor=[f]) for f in (0.3, -0.3)]
    results = augmented(image, [{"RandomHue": {"factor": [0.6, 0.6]}}], count=16)
    assert_takes_each(results, np.array(turned) * scale, tolerance)


@pytest.mark.parametrize("way", ["crop_to_aspect_ratio", "pad_to_aspect_ratio"])
@pytest.mark.parametrize("size", [(16, 16), (11, 24)])
def test_resizing_that_keeps_the_aspect(way, size):
    expected = keras.ops.image.resize(UNIT, size, fill_value=1, **{way: True}).numpy()
    resizing = {"height": size[0], "width": size[1], way: True}
    resizing |= {"fill_value": 1} if way.startswith("pad") else {}
    assert_takes_each(augmented(UNIT, [{"Resizing": resizing}], (*size, 3)), [expected], 1e-4)


def test_resized_crop():
    crop = {"height": 12, "width": 14, "scale": 26 * 35 / (30 * 37), "ratio": 35 / 26}
    expected = [
        as_image(functional.resized_crop(as_tensor(UNIT), top, left, 26, 35, [12, 14]))
        for top in range(5)
        for left in range(3)
    ]
    results = augmented(UNIT, [{"RandomResizedCrop": crop}], (12, 14, 3), 128)
    assert_takes_each(results, expected, 1e-4)


def test_each_operation_of_rand_augment():
    expected = []
    space = autoaugment.RandAugment()._augmentation_space(31, PHOTO.shape[:2])
    for name, (magnitudes, is_signed) in space.items():
        magnitude = float(magnitudes[21]) if magnitudes.ndim else 0
        for sign in (1, -1) if is_signed else (1,):
            result = autoaugment._apply_op(
                as_tensor(PHOTO), name, sign * magnitude, InterpolationMode.BILINEAR, None
            )
            expected.append(as_image(result))
    recipe = {"num_ops": 1, "factor": [0.7, 0.7], "fill_mode": "constant"}
    assert_takes_each(augmented(PHOTO, [{"RandAugment": recipe}], count=256), expected, 1)


def test_erasing():
    erasing = {"factor": [0.75, 0.75], "scale": [0.25, 0.25], "fill_value": [1, 2, 3]}
    results = augmented(PHOTO, [{"RandomErasing": erasing}], count=128)
    boxes = np.all(results == [1, 2, 3], axis=-1)
    assert 80 < boxes.any(axis=(1, 2)).sum() < 112
    layer = keras.layers.RandomErasing()
    for result, box in zip(results[:16], boxes, strict=False):
        assert (box.any(axis=1).sum(), box.any(axis=0).sum()) in ((0, 0), (15, 19))
        drawn = {
            "batch_masks": box[None, ..., None],
            "fill_value": [1.0, 2, 3],
            "apply_erasing": [True],
        }
        assert np.array_equal(result, by_keras(layer, PHOTO.astype(np.float32), **drawn))


@pytest.mark.parametrize("mixing", [{"MixUp": {"alpha": 1}}, {"CutMix": {"factor": [1, 1]}}])
def test_labels_are_mixed_as_their_images_are(mixing):
    """Image k is all k's channel, so its share shows in the pixels, and a step sums both up."""
    images = np.eye(8, dtype=np.float32)[:, None, None, :] * np.ones((1, 10, 10, 1), np.float32)
    np.savez("plain.npz", x=images, y=np.eye(8, dtype=np.float32))
    flags = ["--augment", [mixing], "--output-kind", "values"]
    inputs, targets = batch_of("plain.npz", (10, 10, 8), *flags, count=8)
    products = inputs.mean(axis=(1, 2))  # The sum of each target times its image's shares.
    np.testing.assert_allclose(products, products.T, atol=1e-5)
    np.testing.assert_allclose(products.sum(axis=0), targets, atol=1e-5)
    assert 0.5 < np.trace(products) / 8 < 0.9


def test_mixing_weighs_each_class_as_pytorch_does():
    np.savez("two.npz", x=np.float32([0, 1]).reshape(2, 1, 1, 1), y=[0, 1])
    dense = {"Dense": {"units": 2, "kernel_initializer": "zeros", "name": "last"}}
    job = ["--model", [{"Input": {"shape": [1, 1, 1]}}, "Flatten", dense], "--data", "two.npz"]
    job += ["--loss", {"SparseCategoricalCrossentropy": {"from_logits": True}}, "--no-shuffle"]
    job += ["--optimizer", "sgd", "--learning-rate", 1, "--batch-size", 1, "--max-steps", 1]
    trainer(
        *job,
        "--augment",
        [{"MixUp": {"alpha": 4}}],
        "--class-weight",
        [1, 5],
        "--out",
        "run",
        "--seed",
        2,
    )
    bias = weights_of("run", "last", "bias")
    share = float(weights_of("run", "last", "kernel")[0, 0] / bias[0])  # The mixed pixel.
    assert 0 < share < 1
    logits = torch.zeros(1, 2, requires_grad=True)
    targets, weights = torch.tensor([[1 - share, share]]), torch.tensor([1.0, 5])
    torch.nn.functional.cross_entropy(logits, targets, weights).backward()
    np.testing.assert_allclose(bias, -logits.grad[0], atol=1e-5)


def write_classifier(counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    images = RANDOM.integers(0, 100, (len(labels), 20, 24, 3)) + 40 * labels[:, None, None, None]
    np.savez("data.npz", x=images.astype(np.uint8), y=labels)
    layers = [{"Input": {"shape": [None, None, 3]}}, {"Conv2D": {"filters": 4, "kernel_size": 3}}]
    layers += [
        "GlobalAveragePooling2D",
        {"Dense": {"units": 3, "activation": "softmax", "name": "last"}},
    ]
    job = {"model": layers, "data": "data.npz", "loss": "sparse_categorical_crossentropy"}
    Path("job.yaml").write_text(
        json.dumps(job | {"rescale": "1/255", "optimizer": "sgd", "batch-size": 8})
    )
    return labels


def test_the_whole_recipe_depends_on_neither_ranks_nor_threads_and_resumes_exactly():
    write_classifier([20, 9, 6])
    recipe = [{"RandomResizedCrop": {"height": 12, "width": 12}}, "RandomFlip", "RandAugment"]
    recipe += [{"RandomColorJitter": {"hue_factor": 0.1}}, "RandomErasing", "MixUp", "CutMix"]
    job = [
        "job.yaml",
        "--augment",
        recipe,
        "--sampling",
        "balanced",
        "--fold",
        "2/5",
        "--threads",
        1,
    ]
    trainer(*job, "--epochs", 3, "--out", "whole", "--loader-threads", 1)
    trainer(*job, "--max-steps", 5, "--out", "broken", "--loader-threads", 3)
    trainer(*job, "--epochs", 3, "--out", "broken", "--resume")
    trainer(*job, "--epochs", 3, "--out", "ranks", ranks=3)
    whole, broken, ranks = (
        weights_of(run, "last", "kernel") for run in ("whole", "broken", "ranks")
    )
    assert np.array_equal(whole, broken)
    np.testing.assert_allclose(ranks, whole, atol=1e-6)


def test_balanced_weights_are_those_of_scikit_learn():
    write_classifier([20, 9, 6])
    trainer("job.yaml", "--class-weight", "balanced", "--out", "balanced")
    trainer("job.yaml", "--class-weight", [35 / 3 / n for n in (20, 9, 6)], "--out", "stated")
    np.testing.assert_allclose(
        *(weights_of(run, "last", "bias") for run in ("balanced", "stated")), rtol=1e-5
    )


@pytest.mark.parametrize("threshold", [None, 0.335])
def test_f_scores(threshold):
    labels = write_classifier([20, 9, 6])
    trainer("job.yaml", "--epochs", 8, "--learning-rate", 0.1, "--out", "run")
    model = ["--model", "run/last.h5", "--data", "data.npz"]
    trainer("predict", *model, "--out", "p.npy")
    for average in ("macro", "micro", "weighted", None):
        arguments = {"average": average, "threshold": threshold, "beta": 2.0}
        scores = json.loads(
            trainer("evaluate", *model, "--metrics", [{"FBetaScore": arguments}], "--json")
        )
        expected = keras.metrics.FBetaScore(**arguments)(
            np.eye(3)[labels], np.load("p.npy")
        ).numpy()
        assert scores["fbeta_score"] == pytest.approx(expected.mean(), abs=1e-4)
    assert [scores[f"fbeta_score_class_{c}"] for c in range(3)] == pytest.approx(expected, abs=1e-4)


def test_settings_that_do_not_fit_photographs_are_refused():
    write_classifier([3, 3, 3])
    for name in "abc":
        Path("photos", name).mkdir(parents=True)
        Image.fromarray(PHOTO).save(f"photos/{name}/1.png")
    crop = {"RandomCrop": {"height": 8, "width": 8, "foreground": 0.5}}
    for flags, words in [
        (["--data", "photos", "--spacing", 1], "1.png does not say how large its pixels are"),
        (["--augment", [crop]], "foreground only with masks"),
        (["--augment", ["MixUp", "RandomFlip"]], "Put MixUp and CutMix last"),
        (["--standardize-each", "all"], "'rescale' would scale it again"),
        (["--clip", "1%,200"], "a lower and an upper bound"),
        (["--class-weight", "balanced", "--sampling", "balanced"], "both balanced"),
        (["--deep-supervision"], "several outputs"),
    ]:
        assert words in refusal("job.yaml", *flags)


def test_a_keras_models_own_layers_act_as_the_transforms_do():
    jitter = {"saturation_factor": [0.7, 0.7], "hue_factor": [0.6, 0.6]}
    np.savez("copies.npz", x=np.stack([PHOTO] * 8), y=np.eye(8, dtype=np.float32))
    layers = keras.layers

    def train(*transforms):
        probe = layers.Dense(8, kernel_initializer="zeros", name="probe")
        start = [keras.Input(PHOTO.shape), layers.Rescaling(1 / 255)]
        keras.Sequential([*start, *transforms, layers.Flatten(), probe]).save("model.keras")
        loss = {"Expression": {"formula": "-8 * sum(y_true * y_pred, axis=-1)"}}
        flags = ["--optimizer", "sgd", "--learning-rate", 1, "--output-kind", "values"]
        return ["--model", "model.keras", "--data", "copies.npz", "--loss", loss, *flags]

    trainer(*train(layers.RandomColorJitter((0, 1), **jitter)), "--out", "run")
    expected = augmented(PHOTO, [{"RandomColorJitter": jitter}], count=8) / 255
    seen = weights_of("run", "probe", "kernel").T.reshape(8, *PHOTO.shape)
    assert_takes_each(seen, expected, 1 / 255)
    returned = keras.models.load_model("run/best.keras", compile=False)
    assert isinstance(returned.layers[1], layers.RandomColorJitter)

    erasing = train(layers.RandomErasing(name="erase"))
    assert "erase: Identity" in refusal(*erasing)
    trainer(*erasing, "--replace", "{erase: Identity}", "--augment", "RandomErasing")
