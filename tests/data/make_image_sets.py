#!/usr/bin/env python3
"""Writes image_sets.zip: small data sets as Pillow, tifffile and NiBabel save them. The arrays in
want/ hold what was drawn, before any file format had a say.

    pip install numpy pillow tifffile nibabel
    python3 tests/data/make_image_sets.py
"""

import json
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nibabel
import numpy
import tifffile
from PIL import Image, ImageOps

RANDOM = numpy.random.default_rng(0)
SIDE = 24
VOC_PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0] + [0] * 756 + [224, 224, 192]
COLOURS = numpy.array([[0, 0, 0], [0, 128, 0], [128, 0, 0]], "u1")


def made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def disc(index: int, scale: int = 1) -> Any:
    y, x = (numpy.mgrid[: SIDE * scale, : SIDE * scale] + 0.5) / scale
    return (numpy.hypot(y - 9 - index, x - 9) < 6).astype("u1")


def classes(index: int) -> Any:
    """A disc of class 2, and in all but the first a bar of class 1."""
    drawn = 2 * disc(index)
    drawn[19:, 4:] = min(index, 1)
    return drawn


def picture(values: Any, palette: list[int] | None = None) -> Image.Image:
    image = Image.fromarray(numpy.asarray(values, "u1"))
    if palette:
        image.putpalette(palette)
    return image


def rgba(colour: Any, alpha: Any) -> Image.Image:
    return picture(numpy.dstack([numpy.broadcast_to(colour, (SIDE, SIDE, 3)), 255 * alpha]))


def write_set(folder: Path, mask: Callable[[int], Image.Image], ending: str, **saving: Any) -> None:
    for index in range(3):
        picture(100 * disc(index)).save(made(folder / f"images/{index}.png"))
        mask(index).save(made(folder / f"masks/{index}.{ending}"), **saving)


def outlined(index: int) -> Any:
    drawn = classes(index)
    drawn[18] = 255
    return drawn


def write_masks(root: Path) -> None:
    noise = RANDOM.integers(0, 256, (SIDE, SIDE, 3))
    black_and_white = [0, 0, 0, 255, 255, 255]
    lossless: dict[str, Callable[[int], Image.Image]] = {
        "two/white": lambda i: picture(255 * disc(i)).convert("RGB"),
        "two/one_bit": lambda i: picture(255 * disc(i)).convert("1"),
        "two/mixed": lambda i: picture((1, 255, 1)[i] * disc(i)),
        "two/alpha": lambda i: rgba(0, disc(i)),
        "two/alpha_on_white": lambda i: rgba(255 - 255 * disc(i)[..., None], disc(i)),
        "two/grey_alpha": lambda i: rgba(255, disc(i)).convert("LA"),
        "two/cut_out": lambda i: rgba(noise, disc(i)),
        "two/opaque": lambda i: picture(255 * disc(i)).convert("RGBA"),
        "two/shuffled_palette": lambda i: (
            picture(1 - disc(i), black_and_white[::-1]) if i else picture(disc(i), black_and_white)
        ),
        "two_by_labels/red": lambda i: picture(disc(i)[..., None] * [255, 0, 0]),
        "two_by_labels/from_one": lambda i: picture(disc(i) + 1),
        "two_by_labels/words": lambda i: Image.fromarray(65535 * disc(i).astype("u2")),
        "two_by_labels/white_first": lambda i: picture(1 - disc(i), black_and_white[::-1]),
        "three/numbers": lambda i: picture(classes(i)),
        "three/palette": lambda i: picture(classes(i), VOC_PALETTE),
        "three/grey_palette": lambda i: picture(classes(i), [0] * 3 + [128] * 3 + [255] * 3),
        "three/some_palettes": lambda i: picture(classes(i), VOC_PALETTE if i else None),
        "three/transparent_background": lambda i: rgba(classes(i)[..., None], classes(i) > 0),
        "three_by_labels/colours": lambda i: picture(COLOURS[classes(i)]),
        "three_by_labels/greys": lambda i: picture(numpy.array([0, 128, 255])[classes(i)]),
        "three_by_labels/from_one": lambda i: picture(classes(i) + 1),
        "three_by_labels/words": lambda i: Image.fromarray(1000 * classes(i).astype("u2")),
        "three_by_labels/quantized": lambda i: picture(COLOURS[classes(i)]).quantize(),
        "smoothed": lambda i: picture(255 * disc(i, 4)).reduce(4),
        "outlined": lambda i: picture(outlined(i), VOC_PALETTE),
    }
    for name, mask in lossless.items():
        write_set(root / name, mask, "png")
    write_set(root / "two/jpeg", lambda i: picture(255 * disc(i)), "jpg")
    write_set(root / "two/rough_jpeg", lossless["two/white"], "jpg", quality=40)
    write_set(root / "two/gif", lambda i: picture(255 * disc(i)), "gif")
    write_set(root / "three_by_labels/gif", lossless["three_by_labels/greys"], "gif")
    write_set(root / "lossy/numbers", lossless["three/numbers"], "jpg")
    write_set(root / "lossy/greys", lossless["three_by_labels/greys"], "jpg")
    write_set(root / "lossy/colours", lossless["three_by_labels/colours"], "jpg")
    drawn = {
        "two": [disc(i) for i in range(3)],
        "three": [classes(i) for i in range(3)],
        "smoothed": [numpy.asarray(lossless["smoothed"](i)) >= 128 for i in range(3)],
        "outlined": [outlined(i) for i in range(3)],
    }
    for name, masks in drawn.items():
        numpy.save(made(root / f"want/{name}.npy"), numpy.array(masks, "f4"))
    images = numpy.zeros((3, SIDE, SIDE), "u1")
    numpy.savez(root / "colours.npz", x=images, y=COLOURS[numpy.array(drawn["three"])])
    numpy.savez(root / "from_one.npz", x=images, y=numpy.array(drawn["three"]) + 1)
    rgba(0, disc(0)).save(made(root / "drawing/0.png"))


def write_stacks(root: Path) -> None:
    """Each holds the numbers from 0 on, once its channels are last."""
    zyxc = numpy.arange(4 * 6 * 7 * 2, dtype="u2").reshape(4, 6, 7, 2)
    yxc = numpy.arange(6 * 7 * 5, dtype="u2").reshape(6, 7, 5)

    def write(name: str, values: Any, axes: str | None, **saving: Any) -> None:
        metadata = {"axes": axes} if axes else {}
        tifffile.imwrite(made(root / name / "0.tif"), values, metadata=metadata, **saving)

    grey: dict[str, Any] = {"photometric": "minisblack"}
    cyx, zcyx, czyx = yxc.transpose(2, 0, 1), zyxc.transpose(0, 3, 1, 2), zyxc.transpose(3, 0, 1, 2)
    write("flat/imagej", cyx, "CYX", imagej=True)
    write("flat/ome", cyx, "CYX", ome=True)
    write("flat/shaped", yxc, "YXC", **grey)
    write("flat/planar", cyx, None, planarconfig="separate", **grey)
    write("flat/unstated", cyx, None)
    write("deep/imagej", zcyx, "ZCYX", imagej=True)
    write("deep/frames", zcyx, "TCYX", imagej=True)
    write("deep/ome_zc", zcyx, "ZCYX", ome=True, **grey)
    write("deep/ome_cz", czyx, "CZYX", ome=True, **grey)
    write("deep/shaped", czyx, "CZYX", photometric="rgb", planarconfig="separate")
    write("deep/unnamed", czyx, None, **grey)
    write("series", numpy.zeros((3, 4, 2, 6, 7), "u1"), "TZCYX", imagej=True)


def write_geotiff(path: Path, values: Any, east: float = 5e5, no_data: str = "") -> None:
    tags: list[Any] = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, east, 4e6, 0))]
    tags += [(42113, "s", 0, no_data)] if no_data else []
    tifffile.imwrite(made(path), values, extratags=tags)


def write_maps(root: Path) -> None:
    """The first of four pixels has no data."""
    gaps = {
        "largest": ("f4", -3.4028235e38, "-3.4028235e+38"),
        "rounded": ("f4", -3.4028235e38, "-3.40282e+38"),
        "double": ("f8", -1.7976931348623157e308, "-1.7976931348623157e+308"),
        "decimal": ("f4", -9999.9, "-9999.8999999999996"),
        "nan": ("f4", numpy.nan, "nan"),
        "integer": ("i2", -32768, "-32768"),
        "byte": ("u1", 255, "255"),
    }
    for name, (kind, value, text) in gaps.items():
        values = numpy.array([[value, 1], [2, 3]], kind)
        write_geotiff(root / f"gaps/{name}/0.tif", values, no_data=text)
    write_geotiff(root / "gaps/masks/0.tif", numpy.array([[9, 1], [0, 1]], "u1"), no_data="9")
    write_geotiff(root / "gaps/shifted/0.tif", numpy.ones((2, 2), "u1"), east=5e5 + 10)


def write_volumes(root: Path) -> None:
    values = numpy.arange(24, dtype="u1").reshape(2, 3, 4)
    affine = numpy.array([[-2.0, 0, 0, 90], [0, 1, 0, -40], [0, 0, 3, 7], [0, 0, 0, 1]])
    first = nibabel.Nifti1Image(values, affine)
    turn = numpy.array([[0.8, -0.6, 0, 0], [0.6, 0.8, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    volumes = {
        "first": first,
        "flipped": first.as_reoriented(numpy.array([[0, -1], [1, 1], [2, 1]])),
        "swapped": first.as_reoriented(numpy.array([[2, -1], [0, 1], [1, -1]])),
        "rounded": nibabel.Nifti1Image(values, affine * (1 + 1e-5 * (affine != 1))),
        "identity": nibabel.Nifti1Image(values, numpy.eye(4)),
        "absent": nibabel.Nifti1Image(values, None),
        "shifted": nibabel.Nifti1Image(values, affine + numpy.eye(4, k=3) * 2),
        "stretched": nibabel.Nifti1Image(values, affine @ numpy.diag([1, 1, 1.5, 1])),
        "oblique": nibabel.Nifti1Image(values, turn @ affine),
        "gaps": nibabel.Nifti1Image(numpy.where(values, values, numpy.nan).astype("f4"), affine),
    }
    for name, volume in volumes.items():
        nibabel.save(volume, made(root / f"volumes/{name}/0.nii.gz"))


def write_photos(root: Path) -> None:
    """Photos that equal their masks, which were drawn on the stored or on the shown picture."""
    for shape, width in (("square", 8), ("oblong", 12)):
        values = numpy.zeros((8, width), "u1")
        values[:2, :4] = 255
        exif = Image.Exif()
        exif[0x0112] = 6
        picture(values).save(made(root / f"arrays/{shape}/images/0.jpg"), exif=exif, quality=100)
        numpy.save(made(root / f"arrays/{shape}/masks/0.npy"), values // 255)
        for tag in (2, 3, 6, 7):
            exif[0x0112] = tag
            for way in ("stored", "shown"):
                folder = root / f"photos/{shape}{tag}{way}"
                picture(values).save(made(folder / "images/0.jpg"), exif=exif, quality=100)
                with Image.open(folder / "images/0.jpg") as photo:
                    drawn_on = ImageOps.exif_transpose(photo) if way == "shown" else photo
                    seen = numpy.asarray(drawn_on)
                picture(seen > 127).save(made(folder / "masks/0.png"))
                image = {"id": 1, "file_name": "0.jpg", "height": len(seen), "width": seen.shape[1]}
                category = {"id": 1, "name": "a"}
                coco = {"images": [image], "annotations": [], "categories": [category]}
                (folder / "coco.json").write_text(json.dumps(coco))


def main() -> None:
    target = Path(__file__).with_name("image_sets.zip")
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(target, "w") as archive:
        for write in (write_masks, write_stacks, write_maps, write_volumes, write_photos):
            write(Path(scratch))
        for path in sorted(Path(scratch).rglob("*.*")):
            entry = zipfile.ZipInfo(str(path.relative_to(scratch)))
            archive.writestr(entry, path.read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
