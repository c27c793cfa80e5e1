"""Users' photos, and NABirds, as a config's `dataset`."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from hiermatch_mm.datasets.file_images import FileImages
from hiermatch_mm.datasets.image_set import ImageSet
from hiermatch_mm.datasets.source import Source, Splits
from hiermatch_mm.errors import require
from hiermatch_mm.images.inspection import readable
from hiermatch_mm.labels.catalogue import Catalogue, Labels, as_list, read_catalogue
from hiermatch_mm.labels.nabirds import FILES, is_nabirds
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
    """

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
    ) -> None:
        self.labels: list[Labels | tuple[str, str]] = [] if labels is None else [*as_list(labels)]
        require(self.labels, "dataset.labels must name a label file or a folder.")
        self.labels += [(path, part) for path, part in ((val, "val"), (test, "test")) if path]
        self.images, self.taxonomy, self.levels, self.unknown = images, taxonomy, levels, unknown
        self.image_size, self.skip_bad_images = 224 if image_size is None else image_size, skip_bad_images
        self.find_groups, self._reading = find_groups, (group, image_path, rename)

    @cached_property
    def catalogue(self) -> Catalogue:
        return read_catalogue(self.labels, self.images, self.taxonomy, self.levels, self.unknown, *self._reading)

    def load(self) -> Splits:
        return self._splits

    @cached_property
    def _splits(self) -> Splits:
        catalogue, grouping = readable(self.catalogue, self.skip_bad_images, self.find_groups)
        files = FileImages(catalogue.images, (3, self.image_size, self.image_size))
        everything = ImageSet(files, catalogue.labels, provenance=grouping.provenance)
        train, val, test = (everything.take(catalogue.rows(part)) for part in PARTS)
        require(len(train), "There are no training images.")
        val, test = (part.take(part.labels.labelled(0)) for part in (val, test))
        return Splits(train, val or None, test or None, tuple(catalogue.problems.notices), None, catalogue.descriptions)


@DATASETS.register_module()
class NABirds(Photos):
    """NABirds in its official layout, with 50 groups, 404 species and 555 visual categories."""

    native_size = 256

    def __init__(self, data_root: str = "data/nabirds", image_size: int = 256, skip_bad_images: bool = False) -> None:
        require(
            is_nabirds(root := Path(data_root).expanduser()) and (root / "hierarchy.txt").is_file(),
            f"NABirds is not in {data_root}. Request it from the Cornell Lab of Ornithology, and unpack it so that "
            f"this folder holds images/, {', '.join(FILES)}.",
        )
        # Groups would change the paper's splits.
        super().__init__(data_root, image_size=image_size, skip_bad_images=skip_bad_images, find_groups=False)
