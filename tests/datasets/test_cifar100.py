import hashlib
import os
import pickle
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

from hiermatch_mm.datasets import CIFAR100, FashionMNISTSubset
from hiermatch_mm.datasets.cifar100_taxonomy import CIFAR100_HIERARCHY
from hiermatch_mm.datasets.fashion_mnist import SUBSET
from hiermatch_mm.datasets.plain_pickle import load_plain_pickle
from hiermatch_mm.errors import HierMatchError
from tests.support.cifar import write_cifar


def test_the_taxonomy():
    assert CIFAR100_HIERARCHY.sizes == (8, 20, 100)
    assert set(np.bincount(CIFAR100_HIERARCHY.parents[-1])) == {5}
    # The official coarse labels of the first ten classes.
    assert CIFAR100_HIERARCHY.parents[-1][:10] == (4, 1, 14, 8, 0, 6, 7, 7, 18, 3)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_pixels_and_labels_are_read(tmp_path, protocol):
    written = write_cifar(tmp_path, protocol=protocol)
    data = CIFAR100(str(tmp_path)).load()
    for part in ("train", "test"):
        images = getattr(data, part)
        assert np.array_equal(images.images.load(images.indices).flatten(1), written[part]["data"])
        assert images.labels.values[:, -1].tolist() == written[part]["fine_labels"]


def test_a_python_2_pickle_reads_as_numpy_reads_it(tmp_path):
    pixels = bytes(range(250, 256))
    content = (
        b"\x80\x02}U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02K\x03\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T" + struct.pack("<i", 6) + pixels + b"tbs."
    )
    (tmp_path / "old").write_bytes(content)
    assert load_plain_pickle(tmp_path / "old")["data"].tolist() == [[250, 251, 252], [253, 254, 255]]


def test_a_pickle_never_runs_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_cifar(tmp_path)
    (tmp_path / "cifar-100-python" / "train").write_bytes(pickle.dumps({"data": Trap()}))
    with pytest.raises(HierMatchError, match=r"train: it asks to run \w+.mkdir"):
        CIFAR100(str(tmp_path)).load()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("damage", [lambda data: data[:5000], lambda data: b"", lambda data: pickle.dumps({})])
def test_a_damaged_file_is_named(tmp_path, damage):
    write_cifar(tmp_path)
    path = tmp_path / "cifar-100-python" / "test"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(HierMatchError, match="cifar-100-python/test"):
        CIFAR100(str(tmp_path)).load()


@pytest.fixture
def served(tmp_path, monkeypatch, server):
    write_cifar(tmp_path / "server")
    archive = Path(shutil.make_archive(tmp_path / "cifar", "gztar", tmp_path / "server", "cifar-100-python"))
    monkeypatch.setattr(CIFAR100, "URL", f"{server}/{archive.name}")
    monkeypatch.setattr(CIFAR100, "MD5", hashlib.md5(archive.read_bytes()).hexdigest())
    return archive


def test_absent_data_is_downloaded_once(served):
    assert len(CIFAR100("mine").load().train) == 400
    served.unlink()
    assert len(CIFAR100("mine").load().train) == 400


@pytest.mark.parametrize(("fault", "cause"), [(Path.unlink, "404"), (lambda at: at.write_text("x"), "corrupted")])
def test_a_failed_download_says_where_to_put_the_data(served, tmp_path, fault, cause):
    fault(served)
    with pytest.raises(HierMatchError, match=f"(?s){cause}.*unpack it into {tmp_path / 'mine'}"):
        CIFAR100("mine").load()
    assert not list(Path("mine").glob("*cifar*"))


def test_the_demo_data_is_small_balanced_and_licensed():
    data = FashionMNISTSubset().load()
    assert SUBSET.stat().st_size < 4e6
    assert "Zalando" in SUBSET.with_suffix(".LICENSE").read_text()
    assert np.bincount(data.train.labels.values[:, -1]).tolist() == [600] * 10
    assert data.hierarchy.paths[-1][data.train.labels.values[0, -1]] == ("footwear", "ankle boot")
