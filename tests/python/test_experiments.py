"""Folds, ensembles and `trainer compare`, against NumPy."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from program import refusal, trainer


@pytest.fixture(autouse=True)
def job(leaves_nothing_behind):
    random = np.random.default_rng(0)
    x = random.normal(50, 20, (23, 3)).astype(np.float32)
    np.savez("data.npz", x=x, y=x @ [[1], [2], [-1]], patient=np.arange(23) // 3)
    layers = [
        {"Input": {"shape": [3]}},
        {"Dense": {"units": 4, "activation": "tanh"}},
        {"Dense": {"units": 1}},
    ]
    settings = {
        "model": layers,
        "data": "data.npz",
        "loss": "mse",
        "metrics": ["mae"],
        "threads": 1,
    }
    Path("job.yaml").write_text(
        json.dumps(settings | {"standardize": True, "epochs": 4, "learning-rate": 0.3})
    )


def scores_of(run):
    return json.loads(Path(run, "summary.json").read_text())["scores"]


def test_an_ensemble_is_the_mean_of_folds_that_each_have_their_own_statistics():
    models = [f"fold{k}/best.h5" for k in (1, 2, 3)]
    for k, model in enumerate(models):
        trainer(
            "job.yaml", "--fold", f"{k + 1}/3", "--split-by", "patient", "--out", f"fold{k + 1}"
        )
        trainer("predict", "--model", model, "--data", "data.npz", "--out", f"{k}.npy")
    mean = np.mean([np.load(f"{k}.npy") for k in range(3)], axis=0)
    trainer("predict", "--model", *models, "--data", "data.npz", "--out", "mean.npy", ranks=2)
    np.testing.assert_allclose(np.load("mean.npy"), mean, atol=1e-3)
    scores = json.loads(trainer("evaluate", "--model", *models, "--data", "data.npz", "--json"))
    assert scores["mae"] == pytest.approx(np.abs(mean - np.load("data.npz")["y"]).mean(), rel=1e-4)

    trainer("job.yaml", "--rescale", 2, "--out", "other")
    assert "differ in 'rescale'" in refusal(
        "evaluate", "--model", models[0], "other/best.h5", "--data", "data.npz"
    )
    assert "has trained on samples of fold 2" in refusal(
        "job.yaml", "--weights", models[0], "--fold", "2/3", "--split-by", "patient"
    )
    assert "8 groups, which is too few" in refusal(
        "job.yaml", "--fold", "1/9", "--split-by", "patient"
    )


def test_the_summary_and_the_report_keep_the_best_epoch_across_a_resume():
    job = [
        "job.yaml",
        "--fold",
        "1/3",
        "--out",
        "run",
        "--callbacks",
        [{"ModelCheckpoint": {"mode": "max"}}],
    ]
    trainer(*job, "--learning-rate", 0.01)
    trainer(*job, "--learning-rate", 0.01, "--resume", "--epochs", 6)
    rows = list(csv.DictReader(Path("run/history.csv").read_text().splitlines()))
    scores = scores_of("run")
    assert (scores["monitor"], scores["best"]["epoch"], scores["last"]["epoch"]) == (
        "val_loss",
        1,
        6,
    )
    assert [scores[which]["val_mae"] for which in ("best", "last")] == [
        float(rows[n]["val_mae"]) for n in (0, 5)
    ]
    page = Path("run/report.html").read_text()
    assert "of the validation of epoch 1," in page
    assert "<dt>fold</dt><dd>1/3</dd>" in page


def test_compare():
    for rate in (0.3, 0.001):
        for k in (1, 2):
            trainer(
                "job.yaml",
                "--fold",
                f"{k}/2",
                "--learning-rate",
                rate,
                "--out",
                f"runs/<{rate}>{k}",
            )
    document = json.loads(trainer("compare", "runs", "--json", "--out", "runs/all.html"))
    assert [group["settings"] for group in document["groups"]] == [
        {"learning-rate": rate} for rate in (0.001, 0.3)
    ]
    for group in document["groups"]:
        best = [scores_of(run)["best"]["val_mae"] for run in group["runs"]]
        assert [group[key]["val_mae"] for key in ("mean", "deviation")] == pytest.approx(
            [np.mean(best), np.std(best, ddof=1)]
        )
    page = Path("runs/all.html").read_text()
    assert "<0.3>" not in page
    assert page.count("<polyline") == 4 * 4

    table = trainer("compare", *sorted(Path("runs").iterdir())).splitlines()
    assert table[0].split() == [
        "run",
        "learning-rate",
        "fold",
        "best",
        "epoch",
        "val_loss",
        "val_mae",
    ]
    assert [line.split()[:4] for line in table if line.endswith("best")] == [
        ["mean", "of", "2", "0.3"]
    ]

    # As for a run that goes on, or one from before there were scores in the summary.
    Path("runs/<0.3>1/summary.json").unlink()
    again = json.loads(trainer("compare", "runs", "--json"))["runs"][2]
    assert (again["status"], again["scores"]) == ("unfinished", document["runs"][2]["scores"])
    assert "is not the folder of a run" in refusal("compare", "scratch")
    Path("mine.html").write_text("mine")
    assert "not an earlier comparison" in refusal("compare", "runs", "--out", "mine.html")
