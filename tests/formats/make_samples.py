#!/usr/bin/env python3
"""Writes samples.zip: small files of every format, made by the libraries that users make theirs
with. Beside each image lies NAME.KIND.npy, with what Pillow, tifffile or NiBabel reads from it.

    pip install numpy h5py pillow pypng tifffile imagecodecs nibabel
    python3 tests/formats/make_samples.py
"""

import pickle
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import h5py
import nibabel
import numpy
import png
import tifffile
from PIL import Image, ImageOps

RANDOM = numpy.random.default_rng(0)


def write_matlab(path: Path, **arrays: Any) -> None:
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("x", data=arrays["x"].T, compression="gzip", track_times=False)
        file.create_dataset("y", data=arrays["y"].T, track_times=False)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")


def write_arrays(folder: Path) -> None:
    """Each holds x, which counts from 0 to 35 in the shape (6, 2, 3)."""
    x, y = numpy.arange(36).reshape(6, 2, 3), numpy.arange(6.0)
    numpy.save(folder / "bytes.npy", x.astype("u1"))
    numpy.save(folder / "fortran.npy", numpy.asfortranarray(x.astype("i2")))
    numpy.save(folder / "big_endian.npy", x.astype(">f8"))
    numpy.save(folder / "half.npy", x.astype("f2"))
    numpy.savez(folder / "stored.npz", y=y, x=x)
    numpy.savez_compressed(folder / "deflated.npz", y=y, x=numpy.asfortranarray(x))
    numpy.savez(folder / "objects.npz", x=numpy.array([x[0, 0], x[:, 0, 0]], dtype=object))
    for protocol in (0, 4):
        (folder / f"protocol{protocol}.pkl").write_bytes(pickle.dumps({"x": x}, protocol))
    write_matlab(folder / "samples_first.mat", x=x.astype("f8"), y=y.reshape(6, 1))
    write_matlab(folder / "samples_last.mat", x=numpy.moveaxis(x, 0, -1), y=y.reshape(1, 6))
    for name, kind, compression in (("gzip", ">i4", "gzip"), ("lzf", "f8", "lzf")):
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file.create_dataset(
                "x", data=x.astype(kind), chunks=(4, 2, 2), compression=compression, shuffle=True
            )
    # Its chunks run through all samples, and a row of them is too large to inflate at once.
    sample, row, column = numpy.ogrid[:16, :700, :1000]
    with h5py.File(folder / "wide.h5", "w") as file:
        values = (sample + row // 50 + 7 * (column // 90)).astype("u1")
        file.create_dataset("x", data=values, chunks=(16, 300, 600), compression=9)


def expect(path: Path, kind: str, values: Any, rank: int = 3) -> None:
    array = numpy.asarray(values).astype("f4")
    numpy.save(f"{path}.{kind}.npy", array if array.ndim == rank else array[..., None])


def write_with_pillow(path: Path, image: Image.Image, **settings: Any) -> None:
    image.save(path, **settings)
    with Image.open(path) as stored:
        upright = ImageOps.exif_transpose(stored)
    expect(path, "rgb", upright.convert("RGB"))
    if path.suffix != ".jpg":
        expect(path, "grey", upright.convert("L"))
    if upright.mode in ("P", "1", "L"):
        expect(path, "mask", upright)


def write_pictures(folder: Path) -> None:
    rgba = Image.fromarray(RANDOM.integers(0, 256, (5, 7, 4), "u1"))
    rgb, palette = rgba.convert("RGB"), rgba.convert("RGB").quantize(11)
    modes = {"rgb": rgb, "grey": rgb.convert("L"), "palette": palette, "bilevel": rgb.convert("1")}
    for name, image in modes.items():
        for ending in ("png", "bmp", "tif"):
            write_with_pillow(folder / f"{name}.{ending}", image)
    write_with_pillow(folder / "rgba.png", rgba)
    write_with_pillow(folder / "rgba.tif", rgba, compression="tiff_lzw")
    write_with_pillow(folder / "grey_alpha.png", rgba.convert("LA"))
    write_with_pillow(folder / "cmyk.tif", rgb.convert("CMYK"))
    write_with_pillow(folder / "rgb.ppm", rgb)
    write_with_pillow(folder / "grey.pgm", modes["grey"])

    smooth = rgb.resize((48, 32), Image.Resampling.BICUBIC)
    write_with_pillow(folder / "rgb.jpg", smooth)
    write_with_pillow(folder / "grey.jpg", smooth.convert("L"), progressive=True)
    write_with_pillow(folder / "cmyk.jpg", Image.frombytes("CMYK", rgba.size, rgba.tobytes()))
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        write_with_pillow(folder / f"turned{orientation}.jpg", smooth, exif=exif)


def write_deep_images(folder: Path) -> None:
    words = RANDOM.integers(0, 65536, (20, 18, 3), "u2")
    with (folder / "words.png").open("wb") as stream:
        writer = png.Writer(18, 20, greyscale=False, bitdepth=16, interlace=True)
        writer.write(stream, words.reshape(20, -1).tolist())
    expect(folder / "words.png", "stored", words)
    Image.fromarray(words[..., 0]).save(folder / "words.pgm")
    expect(folder / "words.pgm", "stored", words[..., 0])

    tifffile.imwrite(folder / "big_endian.tif", words, byteorder=">", rowsperstrip=3)
    expect(folder / "big_endian.tif", "stored", words)
    planes = numpy.moveaxis(words, -1, 0)
    settings: dict[str, Any] = {"planarconfig": "separate", "tile": (16, 16), "compression": "lzw"}
    tifffile.imwrite(folder / "tiled.tif", planes, photometric="rgb", **settings)
    expect(folder / "tiled.tif", "stored", words)
    stack = RANDOM.normal(size=(5, 2, 6)).astype("f4")
    tifffile.imwrite(folder / "stack.tif", stack, photometric="minisblack", bigtiff=True)
    expect(folder / "stack.tif", "stored", stack, rank=4)


def write_volumes(folder: Path) -> None:
    affine = numpy.diag([2.0, 1.0, 3.0, 1.0])
    labels = numpy.arange(24, dtype="u1").reshape(2, 3, 4)
    upright = nibabel.Nifti1Image(labels, affine)
    turned = upright.as_reoriented(numpy.array([[2, -1], [0, 1], [1, -1]]))
    turned.set_qform(turned.affine, code=1)
    turned.set_sform(None, code=0)
    oblique = affine.copy()
    oblique[:2, :2] = [[1.6, -0.6], [1.2, 0.8]]
    scaled = nibabel.Nifti1Image(
        RANDOM.normal(size=(2, 3, 4)), affine, nibabel.Nifti1Header(endianness=">"), dtype="i2"
    )
    volumes = {
        "upright.nii": upright,
        "turned.nii.gz": turned,
        "oblique.nii": nibabel.Nifti1Image(labels, oblique),
        "scaled.nii": scaled,
        "series.nii.gz": nibabel.Nifti2Image(RANDOM.normal(size=(2, 3, 4, 5)), affine),
    }
    for name, volume in volumes.items():
        nibabel.save(volume, folder / name)
        expect(folder / name, "stored", nibabel.load(folder / name).get_fdata(), rank=4)


def main() -> None:
    target = Path(__file__).with_name("samples.zip")
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(target, "w") as archive:
        arrays, images = Path(scratch, "arrays"), Path(scratch, "images")
        arrays.mkdir()
        images.mkdir()
        write_arrays(arrays)
        for write in (write_pictures, write_deep_images, write_volumes):
            write(images)
        for path in sorted(Path(scratch).glob("*/*")):
            entry = zipfile.ZipInfo(str(path.relative_to(scratch)))
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
