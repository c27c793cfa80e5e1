"""Semi-iNat (Su and Maji, 2021): its annotation file, beside the folders `l_train`, `val` and `u_train`."""

from collections import Counter
from pathlib import Path
from typing import Any

from hiermatch_mm.errors import HierMatchError, require
from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.locate import walk_images
from hiermatch_mm.labels.names.ranks import MAIN_RANKS
from hiermatch_mm.labels.records import Record, Records


def annotations_of(source: Source) -> Source | None:
    if source.is_folder and (source.path / "l_train").is_dir():
        return next((Source(file, source.reading) for file in sorted(source.path.glob("annotation*.json"))[-1:]), None)
    return source if isinstance(source.json, dict) and "unlabeled_taxa" in source.json else None


def read_source(source: Source) -> Records:
    file = annotations_of(source) or source
    return read_semi_inat(file.path, file.json, source.reading.images or file.path.parent)


def read_semi_inat(path: Path, content: dict[str, Any], root: Path) -> Records:
    """A labelled photo lies in the folder of its class's id. The others have only a kingdom and a phylum."""
    try:
        classes = {
            str(entry["class_id"]): tuple(entry.get(rank) or "" for rank in MAIN_RANKS)
            for entry in content["annotations"]
        }
        rows: list[Record] = [
            (0, f"u_train/{Path(entry['image_name']).name}", (entry["kingdom"], entry["phylum"]), "train")
            for entry in content["unlabeled_taxa"]
        ]
    except (AttributeError, KeyError, TypeError) as error:
        raise HierMatchError(f"{path} is not Semi-iNat's annotation file: an entry lacks {error}.") from error
    require((root / "l_train").is_dir(), f"{root} has no folder l_train. Unpack it there, or give --images.")
    for folder, part in (("l_train", "train"), ("val", "val")):
        for image in walk_images(str((root / folder).absolute()), Counter()):
            require(Path(image).parent.name in classes, f"{image}: {path} has no class of that folder's id.")
            rows.append((0, image, classes[Path(image).parent.name], part))
    return Records(path, rows, list(MAIN_RANKS), unit="", classes=list(classes.values()))
