"""Predictions as a workbook and as class folders, photos from phones, and a quick `check`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import hiermatch_mm
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.images.decode import read_image
from hiermatch_mm.images.signatures import SIGNATURE, signature_of
from hiermatch_mm.reports import sorting
from tests.support.photos import TINY, contents, hiermatch, photo, table, write_animals
from tests.support.runs import FIXTURES


@pytest.fixture
def truth(tmp_path):
    truth = write_animals(tmp_path)
    hiermatch_mm.fit("truth.csv", "model", **TINY)
    return truth


def test_a_workbook_holds_what_the_csv_does_and_text_stays_text(truth):
    for name in ("found.csv", "found.xlsx"):
        hiermatch("predict", "model", "photos", "--out", name)
    header, *rows = openpyxl.load_workbook("found.xlsx").active.iter_rows()
    assert [cell.value for cell in header] == list(table("found.csv")[0])
    assert [row[2].value for row in rows] == [float(row["family_confidence"]) for row in table("found.csv")]
    assert (rows[-1][3].value, rows[-1][3].data_type) == ("=1+1", "s")


@pytest.mark.parametrize("copy", [[], ["--copy"]])
def test_photos_are_sorted_and_none_is_moved_or_replaced(truth, copy, capsys):
    photo("photos/again/0_0.png", (220, 40, 40), seed=999)
    before = contents("photos")
    arguments = ["predict", "model", "photos", "--out", "found.csv", "--closed-set", *copy, "--sort"]
    hiermatch(*arguments, "sorted")
    assert contents("photos") == before and sorted(contents("sorted").values()) == sorted(before.values())
    assert Path("sorted/Felidae/Panthera/leo/0_0_2.png").is_symlink() != bool(copy)
    assert list(Path("sorted/Canidae/=1+1").glob("_b_x__b__*/4_0.png"))
    for folder, cause in (("sorted", "not empty"), ("photos/sorted", "found twice")):
        hiermatch(*arguments, folder, code=1)
        assert cause in capsys.readouterr().err


def test_heic_is_read_upright_with_its_time():
    """The file is red on the left and blue on the right, and is marked to be turned clockwise."""
    pixels = read_image(FIXTURES / "turned.heic", (3, 8, 8)).astype(int)
    assert np.abs(pixels[:, 1, 6] - (220, 40, 40)).max() < 12 and np.abs(pixels[:, 6, 1] - (40, 40, 220)).max() < 12
    assert np.frombuffer(signature_of(str(FIXTURES / "turned.heic")), SIGNATURE)["time"] % 86400 == 12 * 3600


def test_check_imports_no_torch(tmp_path):
    write_animals(tmp_path, per_class=2)
    code = "import sys; from hiermatch_mm.cli.main import main; main(['check', 'labels.csv']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "No errors." in printed and not {"torch", "mmengine"} & set(printed.split())


def test_sorting_is_linear_goes_on_after_a_stop_and_keeps_classes_apart(monkeypatch):
    images, reads = [str(photo(f"in/{at}/x.png", seed=at)) for at in range(20)], []
    monkeypatch.setattr(sorting, "checksum", lambda path, real=sorting.checksum: reads.append(path) or real(path))
    first = sorting.Sorter(Path("out"), True, ["in"], "model")
    for image in images[:10]:
        first.place(image, ["a/b"])
    assert len(reads) < 20
    with pytest.raises(HierMatchError, match="not empty"):
        sorting.Sorter(Path("out"), True, ["in"], "another model")
    second = sorting.Sorter(Path("out"), True, ["in"], "model")
    for at, image in enumerate(images):
        second.place(image, ["a/b" if at < 15 else "a:b"])
    second.finish()
    assert sorted(len(list(folder.iterdir())) for folder in Path("out").iterdir()) == [5, 15]
