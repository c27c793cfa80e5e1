import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

from hiermatch_mm.datasets import file_images
from hiermatch_mm.datasets.file_images import FileImages
from hiermatch_mm.images import decode
from hiermatch_mm.images.decode import BadImageError, read_image
from hiermatch_mm.labels.locate import SUFFIXES
from tests.support.photos import photo

SHAPE = (3, 8, 8)


def test_exif_orientation_6_is_turned_upright():
    upright = np.zeros((64, 32, 3), np.uint8)
    upright[:32] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("turned.jpg", "turned.tif", "turned.png"):
        Image.fromarray(np.rot90(upright)).save(name, exif=exif)
        found = read_image(name, SHAPE)
        assert found[:, :3].min() > 240 and found[:, 5:].max() < 15, name


def palette():
    image = Image.new("P", (9, 9), 1)
    image.putpalette([0, 0, 0, 200, 100, 50])
    return image


@pytest.mark.parametrize(
    ("name", "image", "shown"),
    [
        ("grey.png", Image.new("L", (9, 9), 100), (100, 100, 100)),
        ("bits.png", Image.new("1", (9, 9), 1), (255, 255, 255)),
        ("palette.png", palette(), (200, 100, 50)),
        ("palette.gif", palette(), (200, 100, 50)),
        ("clear.png", Image.new("RGBA", (9, 9), (0, 0, 0, 0)), (255, 255, 255)),
        ("half.png", Image.new("RGBA", (9, 9), (255, 0, 0, 128)), (255, 127, 127)),
        ("cmyk.jpg", Image.new("CMYK", (9, 9), (0, 255, 255, 0)), (255, 0, 0)),
        ("deep.png", Image.fromarray(np.full((9, 9), 100 * 257, np.uint16)), (100, 100, 100)),
        ("deep.tif", Image.fromarray(np.full((9, 9), 100 * 257, np.uint16)), (100, 100, 100)),
        ("float.tif", Image.new("F", (9, 9), 0.4), (102, 102, 102)),
        ("dot.png", Image.new("RGB", (1, 1), (1, 2, 3)), (1, 2, 3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_images_look_as_a_viewer_shows_them(name, image, shown):
    image.save(name)
    found = read_image(name, SHAPE)
    assert found.shape == SHAPE and np.abs(found.transpose(1, 2, 0) - np.array(shown)).max() <= 2


def test_a_24_megapixel_jpeg_is_decoded_small(monkeypatch):
    Image.new("RGB", (6000, 4000), (10, 200, 30)).save("large.jpg")
    sizes, real = [], JpegImagePlugin.JpegImageFile.load
    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load", lambda self: sizes.append(self.size) or real(self))
    assert np.abs(read_image("large.jpg", (3, 224, 224))[:, 0, 0] - [10, 200, 30]).max() <= 2
    assert set(sizes) == {(750, 500)}


@pytest.mark.parametrize("side", [13_000, 20_000])
def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "huge.pgm").write_bytes(f"P5 {side} {side} 255\n".encode())
    assert side**2 > decode.MAX_PIXELS
    with pytest.raises(BadImageError, match=r"huge\.pgm: the image is over the limit of 150 megapixels"):
        read_image("huge.pgm", SHAPE)


def test_images_are_kept_up_to_the_memory_limit(monkeypatch):
    monkeypatch.setattr(file_images, "_MEMORY", 2 * 3 * 8 * 8)
    paths = [photo(f"{number}.png", seed=number) for number in range(3)]
    images, order = FileImages(list(map(str, paths)), SHAPE), np.array([2, 0, 1, 0])
    expected = np.stack([read_image(paths[at], SHAPE) for at in order])
    assert np.array_equal(images.load(order), expected) and np.array_equal(images.load(order), expected)
    for path in paths:
        path.unlink()
    assert np.array_equal(images.load(order[1:]), expected[1:])
    with pytest.raises(BadImageError, match=r"2\.png: the file is missing"):
        images.load(order)


PICTURE = np.random.default_rng(0).integers(256, size=(8, 12), dtype=np.uint8)
PICTURE[0, :2] = 0, 255
STORED = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).T,
    8: lambda pixels: np.rot90(pixels, -1),
}
"""How a camera stores an upright picture, by EXIF orientation."""


def orientation(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif


@pytest.mark.parametrize("turn", STORED)
@pytest.mark.parametrize(("name", "mode"), [("a.tif", "L"), ("a.tif", "RGBA"), ("a.tif", "RGB"), ("a.png", "L")])
def test_every_orientation_comes_out_upright(name, mode, turn):
    Image.fromarray(STORED[turn](PICTURE)).convert(mode).save(name, exif=orientation(turn))
    assert np.array_equal(read_image(name, (1, 8, 12))[0], PICTURE)


@pytest.mark.parametrize(
    "entry",
    [
        (0x011A, 2, 4, b"abc\0"),
        (0x0128, 2, 4, b"two\0"),
        (0x8769, 4, 1, b"\xff\xff\0\0"),
        (0x0213, 11, 1, b"\0\0\xc0?"),
    ],
    ids=["a resolution as text", "a unit as text", "a pointer past the end", "a code as a float"],
)
def test_a_rotated_jpeg_with_a_tag_off_the_standard_is_upright(entry):
    tags = struct.pack("<HHI4s", 0x0112, 3, 1, b"\6") + struct.pack("<HHI4s", *entry)
    upright = np.repeat([255, 0], 32).astype(np.uint8)[:, None].repeat(32, axis=1)
    Image.fromarray(np.rot90(upright)).save("odd.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4))
    found = read_image("odd.jpg", SHAPE)
    assert found[:, :3].min() > 240 and found[:, 5:].max() < 15


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("12_bits.png", PICTURE.astype(np.uint16) * 16),
        ("12_bits.tif", PICTURE.astype(np.uint16) * 16),
        ("16_bits.tif", PICTURE.astype(np.uint16) * 257),
        ("thermal.tif", PICTURE.astype(np.uint16) + 7000),
        ("int32.tif", PICTURE.astype(np.int32)),
        ("signed.tif", PICTURE.astype(np.int32) * 1000 - 50_000),
        ("faint.tif", PICTURE.astype(np.float32) / 1e5),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_deep_images_fill_the_range_whatever_part_of_their_type_they_use(name, values):
    Image.fromarray(values).save(name)
    assert np.array_equal(read_image(name, (1, 8, 12))[0], PICTURE)


@pytest.mark.parametrize("name", ["deep.png", "deep.tif"])
@pytest.mark.parametrize("scale", [4, 16, 257])
@pytest.mark.parametrize("alpha", [0, 1])
def test_so_do_deep_colour_images(name, scale, alpha):
    colours = np.stack([PICTURE, PICTURE // 2, 255 - PICTURE])
    cv2.imwrite(name, np.dstack([*colours[::-1], *[PICTURE | 255] * alpha]).astype(np.uint16) * scale)
    assert np.array_equal(read_image(name, (3, 8, 12)), colours)


def test_a_stuck_pixel_does_not_darken_a_12_bit_image():
    picture = np.tile(PICTURE, (20, 20))
    values = picture.astype(np.uint16) * 16
    values[0, 1] = 65535
    Image.fromarray(values).save("stuck.png")
    assert np.array_equal(read_image("stuck.png", (1, *picture.shape))[0], picture)


def test_a_rotated_12_bit_colour_tiff_is_turned_once():
    pixels = np.rot90(PICTURE).astype("<u2").repeat(3).tobytes()
    tags = {256: 8, 257: 12, 258: 16, 259: 1, 262: 2, 273: 8, 274: 6, 277: 3, 278: 12, 279: len(pixels)}
    directory = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    header = struct.pack("<2sHI", b"II", 42, 8 + len(pixels))
    Path("deep.tif").write_bytes(header + pixels + struct.pack("<H", len(tags)) + directory + bytes(4))
    assert np.array_equal(read_image("deep.tif", (3, 8, 12))[1], PICTURE)


@pytest.mark.parametrize("suffix", sorted(SUFFIXES - {".heic", ".heif"}))  # Pillow cannot write those
def test_every_listed_format_is_read(suffix):
    Image.new("L" if suffix == ".pgm" else "RGB", (16, 16), "grey").save(f"photo{suffix}")
    assert np.abs(read_image(f"photo{suffix}", SHAPE).astype(int) - 128).max() <= 3
