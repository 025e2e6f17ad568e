"""TRAINER_PROGRAM names the trainer under test. The package comes from src/python."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("keras_twins")

PACKAGE = Path(__file__).resolve().parents[2] / "src" / "python"
sys.path.insert(0, str(PACKAGE))
os.environ["PYTHONPATH"] = os.pathsep.join([str(PACKAGE), os.environ.get("PYTHONPATH", "")])
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.update(CUDA_VISIBLE_DEVICES="", PYTHONDONTWRITEBYTECODE="1", OMPI_MCA_pml="ob1")
os.environ.update(OMPI_MCA_btl_tcp_if_include="lo", OMPI_MCA_oob_tcp_if_include="lo")
if "TRAINER_MPIRUN" in os.environ:
    os.environ["PATH"] = f"{Path(os.environ['TRAINER_MPIRUN']).parent}:{os.environ['PATH']}"


def children():
    return [
        pid
        for task in Path("/proc/self/task").iterdir()
        for pid in (task / "children").read_text().split()
    ]


def shared_files():
    links = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
    return [link for link in links if "memfd:mpi-trainer" in link]


@pytest.fixture(autouse=True)
def leaves_nothing_behind(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert not children()
    assert not shared_files()
    assert not list(scratch.glob("mpi-trainer-*"))
