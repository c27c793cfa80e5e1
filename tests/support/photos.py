"""A practitioner's files: photos whose colour gives their class away, and tables about them."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

import hiermatch_mm
from hiermatch_mm.cli.main import main
from hiermatch_mm.labels import read_catalogue

ANIMALS = {
    ("Felidae", "Panthera", "leo"): (220, 40, 40),
    ("Felidae", "Panthera", "onca"): (220, 200, 40),
    ("Felidae", "Lynx", "rufus"): (220, 40, 220),
    ("Canidae", "Canis", "lupus"): (40, 40, 220),
    ("Canidae", "=1+1", "<b>x</b>"): (40, 220, 220),
}
LEVELS = ["family", "genus", "species"]
# A small real timm network, without weights to download.
TINY = {"backbone": "test_resnet", "image_size": 32, "options": {"model.encoders.0.pretrained": False}}


def photo(path, colour=(90, 90, 90), size=(40, 30), seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).normal(0, 20, (size[1], size[0], 3))
    Image.fromarray((noise + colour).clip(0, 255).astype(np.uint8)).save(path)
    return Path(path)


def scene(seed):
    """Smooth patches of colour, unlike any other seed's."""
    patches = np.random.default_rng(seed).integers(230, size=(8, 8, 3), dtype=np.uint8)
    return Image.fromarray(patches).resize((96, 96), Image.BICUBIC)


def write_table(path, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return Path(path)


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def hiermatch(*arguments, code=0):
    assert main(list(map(str, arguments))) == code


def write_animals(root, per_class=12):
    """Of each class's photos, half have all labels, a quarter coarser ones, and the rest none. Returns the truth."""
    rows, truth = [["image", *LEVELS]], {}
    for kind, (path, colour) in enumerate(ANIMALS.items()):
        for number in range(per_class):
            name = f"photos/{kind}_{number}.png"
            photo(root / name, colour, seed=100 * kind + number)
            depth = [3, 3, 1 + number % 8 // 4, 0][number % 4]
            rows.append([name, *path[:depth], *[""] * (3 - depth)])
            truth[name] = path
    write_table(root / "labels.csv", rows)
    write_table(root / "truth.csv", [rows[0], *([name, *path] for name, path in truth.items())])
    return truth


def read(content=None, name="labels.csv", **reading):
    """Write a label file if given its content, and read it."""
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_catalogue([name], **reading)


def labels_of(catalogue):
    """Map each image's path from the current folder to its label, as "A>B". There must be no errors."""
    assert catalogue.problems.errors == []
    paths, table = catalogue.labels.hierarchy.paths, catalogue.labels
    return {
        Path(image).relative_to(Path.cwd()).as_posix(): ">".join(paths[depth - 1][row[depth - 1]]) if depth else ""
        for image, row, depth in zip(catalogue.images, table.values, table.depths, strict=True)
    }


def quick_fit(labels="labels.csv", out="model", options=None, **more):
    """Fit a tiny network from scratch."""
    settings = {"recipe": "scratch", "steps": 12, "image_size": 12} | more
    return hiermatch_mm.fit(labels, out, options={"model.backbone.channels": (8, 16)} | (options or {}), **settings)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
