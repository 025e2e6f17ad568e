"""DICOM files and series against pydicom's values."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from program import refusal, start, trainer
from pydicom import uid
from pydicom.pixels import apply_modality_lut

RANDOM = np.random.default_rng(0)
SHAPE = (5, 6, 8)


def write_image(
    path, pixels, syntax=uid.ExplicitVRLittleEndian, colours="MONOCHROME2", bits=12, **tags
):
    image = pydicom.Dataset()
    image.file_meta = pydicom.FileMetaDataset()
    image.SOPClassUID, image.SeriesInstanceUID = uid.CTImageStorage, "1.2.3"
    image.set_pixel_data(pixels, colours, bits)
    image.update(tags)
    image.compress(syntax) if syntax.is_compressed else image.file_meta.update(
        {"TransferSyntaxUID": syntax}
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save_as(path, enforce_file_format=True)


def write_series(folder, syntax=uid.ExplicitVRLittleEndian):
    """Coronal slices, whose names and numbers are not in their order. Returns pydicom's values."""
    slices = []
    for place, number in enumerate([3, 0, 4, 1, 2]):
        write_image(
            f"{folder}/IM{number}",
            RANDOM.integers(-2000, 2000, SHAPE[1:], np.int16),
            syntax,
            ImagePositionPatient=[10, 2.5 * place - 4, 30],
            ImageOrientationPatient=[1, 0, 0, 0, 0, -1],
            PixelSpacing=[0.5, 0.75],
            InstanceNumber=number,
            RescaleSlope=1.5 + place,
            RescaleIntercept=-1024,
        )
        image = pydicom.dcmread(f"{folder}/IM{number}")
        slices.append(apply_modality_lut(image.pixel_array, image))
    return np.stack(slices)[..., None]


def identity(*shape):
    """The flags for a model that gives back its input."""
    layers = [
        {"Input": {"shape": shape}},
        {"Dense": {"units": shape[-1], "kernel_initializer": "identity"}},
    ]
    trainer("export", "--model", layers, "--out", "same.keras", "--overwrite")
    return ["predict", "--model", "same.keras", "--cache-dir", "cache"]


def values_of(data, shape):
    trainer(*identity(*shape), "--data", data, "--out", "p.npy")
    return np.load("p.npy")


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.RLELossless]
)
def test_series(syntax):
    volumes = [write_series(f"scans/patient{n}/ct", syntax) for n in (1, 2)]
    Path("scans/patient1/ct/notes.txt").write_text("not a slice")
    assert np.array_equal(values_of("scans", (*SHAPE, 1)), volumes)
    assert np.array_equal(values_of("scans/patient2/ct/", (*SHAPE, 1)), volumes[1:])
    volumes[0] = write_series("scans/patient1/ct", syntax)
    assert np.array_equal(values_of("scans", (*SHAPE, 1)), volumes), "the cache sees new slices"


def test_single_files():
    grey = RANDOM.integers(0, 4096, SHAPE, np.uint16)
    write_image("flat.dcm", grey[0], RescaleSlope=2, RescaleIntercept=-5)
    assert np.array_equal(values_of("flat.dcm", (*SHAPE[1:], 1))[0, ..., 0], grey[0] * 2.0 - 5)
    frames = [pydicom.Dataset() for _ in grey]
    for n, frame in enumerate(frames):
        frame.PlanePositionSequence = [pydicom.Dataset()]
        frame.PlanePositionSequence[0].ImagePositionPatient = [0, 0, -n]
    tags = {
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    write_image("frames.dcm", grey, SOPClassUID=uid.EnhancedCTImageStorage, **tags)
    assert np.array_equal(values_of("frames.dcm", (*SHAPE, 1))[0, ..., 0], grey[::-1])
    for colours in ("RGB", "YBR_FULL"):
        pixels = RANDOM.integers(0, 256, (6, 8, 3), np.uint8)
        write_image(
            "photo.dcm",
            pixels,
            colours=colours,
            bits=8,
            SOPClassUID=uid.SecondaryCaptureImageStorage,
        )
        np.testing.assert_allclose(
            values_of("photo.dcm", (6, 8, 3))[0], pydicom.dcmread("photo.dcm").pixel_array, atol=1
        )


def test_the_files_that_come_with_pydicom_are_read_as_it_reads_them_or_refused():
    """All kinds of encoding, and some that break the standard."""
    names = ["CT_small", "MR_small_bigendian", "MR_small_RLE", "MR_small_jp2klossless", "image_dfl"]
    names += [
        "SC_rgb_rle_2frame",
        "SC_ybr_full_422_uncompressed",
        "J2K_pixelrep_mismatch",
        "rtdose",
    ]
    folder = Path(pydicom.__file__).parent / "data" / "test_files"
    for name in names:
        image = pydicom.dcmread(folder / f"{name}.dcm")
        expected = apply_modality_lut(image.pixel_array, image)
        expected = expected[..., None] if image.SamplesPerPixel == 1 else expected
        assert np.array_equal(values_of(folder / f"{name}.dcm", expected.shape)[0], expected), name
    for name in ["SC_rgb_rle_16bit", "rtdose_expb", "rtdose_1frame", "MR_truncated", "rtplan"]:
        assert name in refusal(
            *identity(8, 8, 1), "--data", folder / f"{name}.dcm", "--out", "p.npy"
        )


def test_a_series_meets_its_nifti_mask_in_space_also_in_a_pack():
    volume = write_series("data/images/a")[..., 0]
    # As a converter writes it: columns first, and towards the right, the front and the top.
    affine = np.array([[-0.75, 0, 0, -10], [0, 0, -2.5, 4], [0, -0.5, 0, 30], [0, 0, 0, 1]])
    Path("data/labels").mkdir()
    nibabel.save(nibabel.Nifti1Image(np.uint8(volume.T > 0), affine), "data/labels/a.nii.gz")
    dense = {"Dense": {"units": 1, "activation": "sigmoid", "kernel_initializer": "ones"}}
    job = ["--model", [{"Input": {"shape": [*SHAPE, 1]}}, dense], "--loss", "bce"]
    trainer("pack", *job, "--data", "data", "--out", "data.h5")
    for data in ("data", "data.h5"):
        trainer(*job, "--data", data, "--metrics", "Dice", "--out", "run", "--overwrite")
        assert Path("run/history.csv").read_text().splitlines()[1].split(",")[2] == "1"
    trainer("predict", "--model", "run/last.h5", "--data", "data/images", "--out", "masks")
    ours, theirs = (
        nibabel.as_closest_canonical(nibabel.load(f"{folder}/a.nii.gz"))
        for folder in ("masks", "data/labels")
    )
    assert np.array_equal(ours.get_fdata(), theirs.get_fdata())
    assert np.allclose(ours.affine, theirs.affine)


def test_a_table_lists_series():
    volumes = [write_series(f"scans/{name}") for name in "ab"]
    Path("list.csv").write_text("scan,label\nscans/b,1\nscans/a,0\n")
    assert np.array_equal(values_of("list.csv", (*SHAPE, 1)), volumes[::-1])


def test_a_series_that_is_not_whole_is_named():
    write_series("scans/a")
    job = [*identity(*SHAPE, 1), "--data", "scans", "--out", "p.npy"]
    Path("scans/a/IM4").rename("IM4")
    assert "scans/a lacks a slice between IM0 and IM1: they are 5 mm apart" in refusal(*job)
    shutil.copy("IM4", "scans/a/IM4")
    shutil.copy("IM4", "scans/a/IM4 (copy)")
    assert "two slices in one place: IM4 and IM4 (copy)" in refusal(*job)
    write_image("scans/a/IM4 (copy)", np.zeros(SHAPE[1:], np.int16), SeriesInstanceUID="1.2.4")
    assert "differ in their series" in refusal(*job)


def test_damaged_files_are_named_and_never_crash():
    write_series("scans")
    whole = Path("scans/IM0").read_bytes()
    job = [*identity(*SHAPE[1:], 1), "--data", "bad.dcm", "--out", "p.npy", "--threads", 1]
    for length in range(134, len(whole), 23):
        Path("bad.dcm").write_bytes(whole[:length])
        assert "bad.dcm" in refusal(*job)
    for place in range(132, len(whole) - 96, 11):
        Path("bad.dcm").write_bytes(
            whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]
        )
        assert start(*job).returncode in (0, 2), place
