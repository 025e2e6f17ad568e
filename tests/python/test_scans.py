"""The recipe for scans against MONAI's, with the draws given."""

import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from monai import losses, metrics, transforms
from program import PROGRAM, augmented, refusal, trainer
from torch import nn

RANDOM = np.random.default_rng(0)
SCAN = RANDOM.normal(300, 100, (9, 12, 10, 2)).astype(np.float32)
SCAN[:2] = 0
DEVICES = [(PROGRAM, 1), (PROGRAM, 3), (PROGRAM.with_name("trainer_simulated"), 1)]


def by_monai(image, *steps):
    result = transforms.Compose(steps)(torch.from_numpy(np.moveaxis(image, -1, 0).copy()))
    return np.moveaxis(np.asarray(result), 0, -1)


def save_scan(path, values, spacing=(1, 1, 1)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(values, np.diag([*spacing, 1])), path)


def one_by_one(channels, classes, **more):
    layer = {"filters": classes, "kernel_size": 1, "activation": "softmax", "name": "last"} | more
    return [{"Input": {"shape": [None, None, None, channels]}}, {"Conv3D": layer}]


@pytest.mark.parametrize(
    ("flags", "steps"),
    [
        (["--standardize-each", "all"], [transforms.NormalizeIntensity(channel_wise=True)]),
        (
            ["--standardize-each", "nonzero"],
            [transforms.NormalizeIntensity(nonzero=True, channel_wise=True)],
        ),
        (["--clip", "-10,310"], [transforms.ScaleIntensityRange(-10, 310, -10, 310, clip=True)]),
        (
            ["--clip", "30%,99.5%", "--standardize-each", "all"],
            [
                transforms.ClipIntensityPercentiles(30, 99.5, channel_wise=True),
                transforms.NormalizeIntensity(channel_wise=True),
            ],
        ),
    ],
)
def test_intensities(flags, steps):
    np.testing.assert_allclose(
        augmented(SCAN, [], flags=flags)[0], by_monai(SCAN, *steps), atol=1e-4
    )


def test_gamma_and_noise():
    scan = SCAN / 100
    results = augmented(scan, [{"RandomGamma": {"gamma": 0.7, "probability": 0.25}}], count=64)
    changed = [result for result in results if not np.allclose(result, scan, atol=1e-5)]
    assert 8 <= len(changed) <= 24
    np.testing.assert_allclose(
        changed[0], by_monai(scan, transforms.AdjustContrast(0.7)), atol=1e-4
    )
    noise = augmented(scan, [{"GaussianNoise": {"stddev": 0.1}}], count=8) - scan
    assert [noise.mean(), noise.std(), (noise**4).mean() / 1e-3] == pytest.approx(
        [0, 0.1, 0.3], abs=0.02
    )
    assert abs(np.corrcoef(noise[0].ravel(), noise[1].ravel())[0, 1]) < 0.1


def test_elastic_deformation():
    """Three channels hold each voxel's own place, and so give the field that was drawn."""
    size = np.array(SCAN.shape[:3])
    places = np.stack(np.indices(size), axis=-1).astype(np.float32)
    elastic = {"factor": [1, 1], "scale": [1, 1], "fill_mode": "nearest"}
    image = np.concatenate([places, SCAN / 100], axis=-1)
    result = augmented(image, [{"RandomElasticTransform": elastic}])[0]
    moves = (result[..., :3] - places) / size
    assert 0.02 < np.abs(moves).max() <= 0.1
    assert np.abs(np.diff(moves, axis=1)).max() < 0.05
    grid = np.concatenate([result[..., :3] - (size - 1) / 2, np.ones((*size, 1))], axis=-1)
    resample = transforms.Resample("bilinear", "border")
    expected = by_monai(SCAN / 100, lambda x: resample(x, torch.tensor(np.moveaxis(grid, -1, 0))))
    np.testing.assert_allclose(result[..., 3:], expected, atol=1e-4)


def test_spacing_there_and_back():
    scan = SCAN[..., :1] / 100
    save_scan("data/images/a.nii.gz", scan[..., 0], (2, 0.5, 1.3))
    save_scan("data/labels/a.nii.gz", np.uint8(scan[..., 0] > 3), (2, 0.5, 1.3))
    model = one_by_one(
        1,
        1,
        activation="sigmoid",
        kernel_initializer="ones",
        bias_initializer={"Constant": {"value": -3}},
    )
    crop = {"RandomCrop": {"depth": 8, "height": 4, "width": 8}}
    job = ["--model", model, "--data", "data", "--loss", "bce", "--learning-rate", 1e-12]
    trainer(*job, "--spacing", 1, "--augment", [crop], "--out", "run")
    for out in ("p.npy", "masks"):
        trainer("predict", "--model", "run/last.h5", "--data", "data/images", "--out", out)
    resampled = by_monai(scan, transforms.Resize((18, 6, 13), mode="trilinear"))
    np.testing.assert_allclose(np.load("p.npy")[0], 1 / (1 + np.exp(3 - resampled)), atol=1e-4)
    mask = nibabel.load("masks/a.nii.gz")
    back = by_monai(np.load("p.npy")[0], transforms.Resize(scan.shape[:3], mode="trilinear"))
    assert np.array_equal(mask.get_fdata(), back[..., 0] > 0.5)
    assert np.allclose(mask.affine, np.diag([2, 0.5, 1.3, 1]))
    assert "would be undone" in refusal(*job, "--spacing", 1)
    assert "masks or images" in refusal(*job, "--augment", ["MixUp"])
    assert "resampled to 1 mm" in refusal(
        "export", "--model", "run/last.h5", "--out", "m.onnx", "--with-preprocessing"
    )


def masks_and_scans(count=5):
    masks = RANDOM.integers(0, 3, (count, 8, 12, 4))
    masks[0][masks[0] == 2] = 0
    scans = RANDOM.normal(masks[..., None], 1, (*masks.shape, 2)).astype(np.float32)
    np.savez("data.npz", x=scans, y=masks)
    return torch.from_numpy(scans).movedim(-1, 1), torch.from_numpy(masks)[:, None]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"include_background": False, "squared_pred": True},
        {"batch": True, "jaccard": True, "smooth_nr": 1},
    ],
)
def test_dice_loss_and_mean_dice(arguments):
    _, masks = masks_and_scans()
    background = {"include_background": arguments.get("include_background", True)}
    job = [
        "--data",
        "data.npz",
        "--loss",
        {"DiceLoss": arguments},
        "--metrics",
        [{"MeanDice": background}],
    ]
    trainer(
        "--model", one_by_one(2, 3), *job, "--epochs", 20, "--learning-rate", 0.1, "--out", "run"
    )
    trainer("predict", "--model", "run/last.h5", *job[:2], "--out", "p.npy")
    scores = json.loads(trainer("evaluate", "--model", "run/last.h5", *job[:2], "--json", ranks=2))
    outputs = torch.from_numpy(np.load("p.npy")).movedim(-1, 1)
    assert scores["loss"] == pytest.approx(
        losses.DiceLoss(to_onehot_y=True, **arguments)(outputs, masks).item(), abs=1e-5
    )
    dice = metrics.DiceMetric(num_classes=3, **background)
    dice(outputs.argmax(1, keepdim=True), masks)
    assert scores["mean_dice"] == pytest.approx(dice.aggregate().item(), abs=1e-5)
    assert scores["mean_dice_class_2"] == pytest.approx(
        dice.aggregate("mean_batch")[-1].item(), abs=1e-5
    )


class Levels(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Conv3d(2, 4, 3, padding=1)
        self.heads = nn.ModuleList(nn.Conv3d(4, 3, 1, stride) for stride in (1, 2, 4))

    def forward(self, x):
        features = self.body(x).tanh()
        return tuple(head(features) for head in self.heads)


@pytest.mark.parametrize(("program", "ranks"), DEVICES)
def test_deep_supervision_and_averaging(program, ranks):
    if not program.exists():
        pytest.skip("there is no simulated GPU")
    launch = {"program": program, "ranks": ranks}
    scans, masks = masks_and_scans()
    np.savez("data.npz", x=scans, y=masks[:, 0])
    first = Levels()
    torch.onnx.export(first, (scans,), "levels.onnx", dynamo=False)
    loss = [{name: {"from_logits": True}} for name in ("DiceLoss", "SparseCategoricalCrossentropy")]
    job = ["--model", "levels.onnx", "--data", "data.npz", "--deep-supervision", "--loss", loss]
    trainer(
        *job,
        "--optimizer",
        "sgd",
        "--learning-rate",
        0.5,
        "--epochs",
        3,
        "--out",
        "run",
        "--precision",
        "fp32",
        **launch,
    )

    trained = Levels()
    trained.load_state_dict(first.state_dict())
    optimizer = torch.optim.SGD(trained.parameters(), 0.5)
    criterion = losses.DeepSupervisionLoss(losses.DiceCELoss(to_onehot_y=True, softmax=True))
    for _ in range(3):
        optimizer.zero_grad()
        last = criterion(list(trained(scans)), masks.float())
        last.backward()
        optimizer.step()
    assert json.loads(Path("run/summary.json").read_text())["scores"]["last"][
        "loss"
    ] == pytest.approx(last.item(), abs=1e-4)

    models = [
        "--model",
        "run/last.h5",
        "levels.onnx",
        "--deep-supervision",
        "--average-flips",
        "horizontal_and_vertical",
    ]
    trainer(
        "predict", *models, "--data", "data.npz", "--out", "p.npy", "--precision", "fp32", **launch
    )
    views = [
        model(scans.flip(axes))[0].flip(axes)
        for model in (trained, first)
        for axes in ([], [3], [4], [3, 4])
    ]
    np.testing.assert_allclose(np.load("p.npy"), torch.stack(views).mean(0).detach(), atol=1e-4)


def test_small_lesions_are_found_with_foreground_crops_and_not_without():
    for n in range(5):
        mask = np.zeros((40, 40, 40), np.uint8)
        z, y, x = RANDOM.integers(0, 36, 3)
        mask[z : z + 4, y : y + 4, x : x + 4] = 1
        save_scan(f"data/images/{n}.nii", RANDOM.normal(2.0 * mask, 1).astype(np.float32))
        save_scan(f"data/labels/{n}.nii", mask)
    layers = one_by_one(1, 2)
    layers[1:1] = [
        {"Conv3D": {"filters": 8, "kernel_size": 3, "padding": "same", "activation": "relu"}}
    ]
    job = ["--model", layers, "--data", "data", "--fold", "1/5", "--repeat", 100, "--batch-size", 2]
    job += ["--loss", "sparse_categorical_crossentropy", "--learning-rate", 0.02]
    job += [
        "--metrics",
        [{"MeanDice": {"include_background": False}}],
        "--overwrite",
        "--out",
        "run",
    ]

    def dice(foreground):
        crop = {"depth": 8, "height": 8, "width": 8, "foreground": foreground}
        trainer(*job, "--augment", [{"RandomFlip": {"mode": "all"}}, {"RandomCrop": crop}])
        return json.loads(Path("run/summary.json").read_text())["scores"]["last"]["val_mean_dice"]

    assert dice(0) < 0.1
    assert dice(0.5) > 0.6
