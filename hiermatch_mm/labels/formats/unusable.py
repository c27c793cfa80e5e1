"""Formats that we know and cannot read, so that a message can name them."""

from hiermatch_mm.labels.formats.source import Source
from hiermatch_mm.labels.records import read_start

_BY_SUFFIX = {
    ".ddb": "is a database of Timelapse. Export its data as CSV",
    ".lrcat": "is a Lightroom catalogue. Save the metadata to the photos, and give their folder",
    ".mat": "is a MATLAB file. Save the labels as CSV",
    ".parquet": "is a Parquet file. Save the photos as files, and the labels as CSV",
    ".tfrecord": "is a TFRecord file. Save the photos as files, and the labels as CSV",
    ".yaml": "may describe a YOLO dataset. Give its folder",
}


def why_unusable(file: Source, labels_only: bool = False) -> str | None:
    """Return what follows the file's name in a sentence. With `labels_only`, pass over what need not hold labels."""
    content = file.json if isinstance(file.json, dict) else {}
    if "shapes" in content and "imagePath" in content:
        return "is an annotation of LabelMe. Convert its folder to COCO-style JSON"
    if file.suffix == ".xml" and b"<annotations>" in read_start(file.path):
        return "is CVAT's own XML. Export as COCO or Pascal VOC"
    if labels_only:
        return _BY_SUFFIX[".parquet"] if file.path.name == "metadata.parquet" else None
    if "detection_categories" in content:
        return "is the output of MegaDetector or a tool like it. Those are a machine's guesses, and no labels"
    if file.suffix == ".xml":
        return "is XML. For Pascal VOC or a Darwin Core archive, give the whole folder"
    return _BY_SUFFIX.get(file.suffix)
