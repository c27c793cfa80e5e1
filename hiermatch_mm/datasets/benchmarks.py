"""Published sets of photos, in their publishers' layouts.

None looks for groups of photos, which would change the splits that papers use.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hiermatch_mm.datasets.photos import Photos
from hiermatch_mm.errors import require
from hiermatch_mm.files import read_json
from hiermatch_mm.labels.formats.aircraft import read_aircraft
from hiermatch_mm.labels.formats.nabirds import FILES, read_nabirds, read_pairs
from hiermatch_mm.labels.formats.semi_inat import read_semi_inat
from hiermatch_mm.labels.records import Record
from hiermatch_mm.registry import DATASETS


class Benchmark(Photos):
    """A set that lies unpacked in `data_root`. `Photos` describes the other arguments.

    Attributes:
        FOLDER: The default `data_root`.
        HOLDS: What that must hold, and `REMEDY` how to get it.
    """

    native_size = 256
    FOLDER: str
    HOLDS: tuple[str, ...]
    REMEDY: str

    def __init__(
        self,
        data_root: str | None = None,
        image_size: int = 256,
        skip_bad_images: bool = False,
        keep_ratio: bool = False,
    ) -> None:
        root = Path(data_root or self.FOLDER).expanduser()
        missing = [name for name in self.HOLDS if not (root / name).exists()]
        require(
            not missing,
            f"{type(self).__name__} is not in {root}, which lacks {', '.join(missing)}. {self.REMEDY}, and unpack it "
            f"so that this folder holds {', '.join(self.HOLDS)}.",
        )
        settings: dict[str, Any] = {"image_size": image_size, "skip_bad_images": skip_bad_images}
        super().__init__(**self._labels(root), **settings, keep_ratio=keep_ratio, find_groups=False)

    def _labels(self, root: Path) -> dict[str, Any]:
        """Return the arguments of `Photos` that say where the labels are."""
        return {"labels": str(root)}


@DATASETS.register_module()
class NABirds(Benchmark):
    """NABirds (Van Horn et al., 2015), with 50 groups, 404 species and 555 visual categories."""

    FOLDER, HOLDS, REMEDY = "data/nabirds", ("images", *FILES), "Request it from the Cornell Lab of Ornithology"


@DATASETS.register_module()
class CUB(Benchmark):
    """CUB-200-2011 (Wah et al., 2011), in the 13 orders and 38 families of Chang et al. (2021)."""

    FOLDER, REMEDY = "data/CUB_200_2011", "Download CUB_200_2011.tgz from Caltech"
    HOLDS = ("images", *(name for name in FILES if name != "hierarchy.txt"))

    def _labels(self, root: Path) -> dict[str, Any]:
        return {"labels": [read_nabirds(root)], "taxonomy": Path(__file__).with_name("data") / "cub_taxonomy.csv"}


@DATASETS.register_module()
class Aircraft(Benchmark):
    """FGVC-Aircraft (Maji et al., 2013), with 30 manufacturers, 70 families and 100 variants.

    Its train and val parts are joined, as is usual. The copyright banner is cut off each photo, as its makers ask.
    """

    FOLDER, REMEDY = "data/fgvc-aircraft-2013b", "Download fgvc-aircraft-2013b.tar.gz from Oxford's VGG"
    HOLDS, banner = ("data/images", "data/images_variant_train.txt", "data/images_variant_test.txt"), 20

    def _labels(self, root: Path) -> dict[str, Any]:
        return {"labels": [read_aircraft(root / "data", val_as="train")], "unknown": ()}


@DATASETS.register_module()
class INat21Mini(Benchmark):
    """The mini part of iNaturalist 2021 (Van Horn et al., 2021): 10,000 species in seven ranks.

    The labels of its test photos are not public, so its validation photos are the test set.
    """

    FOLDER, REMEDY = "data/inat21", "Download the mini and validation parts from github.com/visipedia/inat_comp"
    HOLDS = ("train_mini", "train_mini.json", "val", "val.json")

    def _labels(self, root: Path) -> dict[str, Any]:
        return {"labels": str(root / "train_mini.json"), "test": str(root / "val.json")}


@DATASETS.register_module()
class SemiINat(Benchmark):
    """Semi-iNat (Su and Maji, 2021): 810 species in seven ranks, and many photos that have only a phylum.

    Args:
        out_of_class: Keep those of the latter that are of other species.
    """

    FOLDER = "data/semi-inat"
    HOLDS = ("annotation.json", "l_train", "u_train", "val", "test", "test.txt", "u_train_in.txt")
    REMEDY = "Get it from github.com/cvl-umass/semi-inat-2021, with the two lists from cvl-umass/ssl-evaluation"

    def __init__(self, out_of_class: bool = True, **kwargs: Any) -> None:
        self.out_of_class = out_of_class
        super().__init__(**kwargs)

    def _labels(self, root: Path) -> dict[str, Any]:
        content = read_json(root / "annotation.json")
        train = read_semi_inat(root / "annotation.json", content, root)
        if not self.out_of_class:
            kept = {f"u_train/{Path(image).name}" for image in read_pairs(root / "u_train_in.txt")}
            train.rows = [row for row in train.rows if row[1] in kept or not row[1].startswith("u_train/")]
        classes = dict(zip((str(entry["class_id"]) for entry in content["annotations"]), train.classes, strict=True))
        rows: list[Record] = []
        for number, (image, label) in enumerate(read_pairs(root / "test.txt").items(), start=1):
            require(label in classes, f"{root / 'test.txt'}, line {number}: there is no class {label}.")
            rows.append((number, image, classes[label], "test"))
        return {"labels": [train, replace(train, path=root / "test.txt", rows=rows, unit="line")]}
