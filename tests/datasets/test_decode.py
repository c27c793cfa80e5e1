import numpy as np
import pytest
from PIL import Image, JpegImagePlugin

from hiermatch_mm.datasets import decode, file_images
from hiermatch_mm.datasets.decode import BadImageError, read_image
from hiermatch_mm.datasets.file_images import FileImages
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
