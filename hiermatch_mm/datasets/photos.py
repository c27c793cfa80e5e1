"""Users' photos as a config's `dataset`."""

from collections.abc import Sequence
from functools import cached_property

from hiermatch_mm.datasets.file_images import FileImages
from hiermatch_mm.datasets.image_set import ImageSet
from hiermatch_mm.datasets.source import Source, Splits
from hiermatch_mm.errors import require
from hiermatch_mm.images.inspection import readable
from hiermatch_mm.labels.catalogue import Catalogue, Labels, as_list, read_catalogue
from hiermatch_mm.labels.records import PARTS
from hiermatch_mm.registry import DATASETS


@DATASETS.register_module()
class Photos(Source):
    """Images on disk, labelled by tables, nested folders or COCO-style JSON.

    Args:
        labels: One or more label files or folders.
        images: Where relative paths start. Images there that no file lists are unlabelled.
        taxonomy: A table of all classes, which the labels must agree with.
        levels: The columns or ranks to use, coarse to fine; or names for the depths of paths and folders.
        unknown: The words that mean "not known".
        val: Labels whose images are all for validation.
        test: Labels whose images are all for testing.
        image_size: Images are stretched to a square of this side, 224 by default. Frozen encoders have their own.
        skip_bad_images: Leave out images that cannot be read, instead of stopping.
        group: The column that says which photos belong together, if it is not named "group".
        find_groups: Look for copies, bursts and photos of one scene, to hold them out together.
        image_path: Builds a photo's path from a table's columns, as in "{site}/{file}".
        rename: A table of old names and new ones.
        keep_ratio: Scale the shorter side to `image_size`, and cut a square: anywhere in training, and else centrally.
        folders: How to read a folder where that is in doubt: "classes", "sites", "keywords" or "unlabelled".
    """

    banner = 0
    """As for `FileImages`."""

    def __init__(
        self,
        labels: Labels | Sequence[Labels] | None = None,
        images: str | None = None,
        taxonomy: Labels | None = None,
        levels: Sequence[str] | None = None,
        unknown: Sequence[str] | None = None,
        val: str | None = None,
        test: str | None = None,
        image_size: int | None = None,
        skip_bad_images: bool = False,
        group: str | None = None,
        find_groups: bool = True,
        image_path: str | None = None,
        rename: str | None = None,
        keep_ratio: bool = False,
        folders: str | None = None,
    ) -> None:
        self.labels: list[Labels | tuple[str, str]] = [] if labels is None else [*as_list(labels)]
        require(self.labels, "dataset.labels must name a label file or a folder.")
        self.labels += [(path, part) for path, part in ((val, "val"), (test, "test")) if path]
        self.images, self.taxonomy, self.levels, self.unknown = images, taxonomy, levels, unknown
        self.image_size, self.skip_bad_images = 224 if image_size is None else image_size, skip_bad_images
        self.find_groups, self.keep_ratio, self._reading = find_groups, keep_ratio, (group, image_path, rename, folders)

    @cached_property
    def catalogue(self) -> Catalogue:
        return read_catalogue(self.labels, self.images, self.taxonomy, self.levels, self.unknown, *self._reading)

    def load(self) -> Splits:
        return self._splits

    def _open(self) -> tuple[Catalogue, ImageSet]:
        """Return the images that can be read, as the catalogue lists them."""
        catalogue, grouping = readable(self.catalogue, self.skip_bad_images, self.find_groups)
        files = FileImages(catalogue.images, (3, self.image_size, self.image_size), self.keep_ratio, self.banner)
        return catalogue, ImageSet(files, catalogue.labels, provenance=grouping.provenance)

    @cached_property
    def _splits(self) -> Splits:
        catalogue, everything = self._open()
        train, val, test = (everything.take(catalogue.rows(part)) for part in PARTS)
        require(len(train), "There are no training images.")
        val, test = (part.take(part.labels.labelled(0)) for part in (val, test))
        return Splits(train, val or None, test or None, tuple(catalogue.problems.notices), None, catalogue.descriptions)
