"""FGVC-Aircraft (Maji et al., 2013), which has a list for each level and split."""

from pathlib import Path

from hiermatch_mm.errors import require
from hiermatch_mm.labels.formats.nabirds import read_pairs
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.records import PARTS, Record, Records

_LEVELS = ("manufacturer", "family", "variant")


def lists_of(source: Source) -> Path | None:
    folders = (source.path, source.path / "data") if source.is_folder else ()
    return next((folder for folder in folders if (folder / "images_variant_train.txt").is_file()), None)


def read_source(source: Source) -> Records:
    return read_aircraft(lists_of(source) or source.path)


def read_aircraft(folder: Path, val_as: str = "val") -> Records:
    rows: list[Record] = []
    for part in (part for part in PARTS if (folder / f"images_variant_{part}.txt").is_file()):
        files = [folder / f"images_{level}_{part}.txt" for level in _LEVELS]
        labels = list(map(read_pairs, files))
        for image in labels[-1]:
            for file, of_level in zip(files, labels, strict=True):
                require(image in of_level, f"{file} lacks the image {image}, which {files[-1].name} has.")
            label = tuple(of_level[image] for of_level in labels)
            rows.append((0, f"images/{image}.jpg", label, val_as if part == "val" else part))
    return Records(folder / "images_variant_train.txt", rows, list(_LEVELS), unit="")
