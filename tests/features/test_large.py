"""The head, the features and the advice for large collections, with the limits lowered to toy sizes."""

import numpy as np
import pytest
import torch
from sklearn.neighbors import NearestCentroid
from torch.nn.functional import normalize

import hiermatch_mm
from hiermatch_mm.apis import advising
from hiermatch_mm.features import assessment, class_means, embedder, head, on_disk
from hiermatch_mm.features.assessment import Examples, Taught, cross_validate
from hiermatch_mm.features.head import RidgeHead
from hiermatch_mm.features.self_training import even_out
from hiermatch_mm.structures import Provenance
from tests.support.encoders import Clusters
from tests.support.photos import TINY, table, write_animals


@pytest.fixture(autouse=True)
def _all_is_large(monkeypatch):
    monkeypatch.setattr(head, "_MOST_IMAGES", 0)
    monkeypatch.setattr(class_means, "_CHUNK", 64)
    monkeypatch.setattr(on_disk, "_MAPPED", 7)


def accuracy(data, labels, names=None):
    return data.accuracy(RidgeHead(data.spans, names).classifier(data.features, labels))


@pytest.mark.parametrize("seed", range(3))
def test_it_beats_the_nearest_mean_where_photos_vary_in_common_ways(seed):
    data = Clusters([40] * 20, seed=seed)
    poses = torch.tensor(data.rng.normal(size=(3, 48))).float()
    data.features, data.new = (
        part + torch.tensor(data.rng.normal(size=(800, 3))).float() @ poses for part in (data.features, data.new)
    )
    fine = data.ranks < 5
    nearest = NearestCentroid().fit(data.features[fine], data.classes[fine]).score(data.new, data.classes)
    assert accuracy(data, data.labels(5, 10)) > nearest + 0.1


def test_each_source_adds():
    data = Clusters([40] * 20, spread=1.7)
    fine = np.flatnonzero(data.ranks < 2)
    alone = data.accuracy(RidgeHead(data.spans).classifier(data.features[fine], data.labels(2).take(fine)))
    assert alone + 0.05 < accuracy(data, data.labels(2)) < accuracy(data, data.labels(2, 20))
    assert accuracy(data, data.labels(0), 0.3 * data.names) > 0.85


def test_an_image_is_left_out_of_its_candidates_means():
    data, generator = Clusters([6] * 4, length=5), torch.Generator().manual_seed(0)
    labels, whitening = data.labels(2), torch.randn(5, 5, generator=generator)
    means = class_means.ClassMeans(lambda rows: data.features[rows], None, labels, torch.ones(24))
    others = data.features[labels.unlabelled(-1)] @ whitening
    shares, classes = torch.rand(16, 4, generator=generator).topk(2)
    dense = torch.zeros(16, 4).scatter(1, classes, shares)
    sums, _ = means._add_up(labels.unlabelled(-1), classes, shares)
    found = means._left_out(sums, whitening, classes, shares, others.square().sum(dim=1))
    naive = [normalize(dense.T @ others - dense[at, :, None] * image) @ image for at, image in enumerate(others)]
    expected = torch.stack(naive).gather(1, classes) * class_means._SHARPNESS / others.norm(dim=1).mean()
    assert torch.allclose(found, expected, rtol=0.03, atol=0.01)


def test_evening_out_a_few_classes_per_row_is_evening_out_them_all():
    probs, classes = torch.rand(50, 8, generator=torch.Generator().manual_seed(0)).topk(3)
    probs, sizes = normalize(probs, p=1), torch.arange(8)
    dense = even_out(torch.zeros(50, 8).scatter(1, classes, probs), sizes)
    assert torch.allclose(even_out(probs, sizes, classes), dense.gather(1, classes), atol=1e-5)


def test_a_file_of_features_reads_as_the_tensor_does():
    rng = np.random.default_rng(0)
    features, file = rng.normal(size=(50, 3)).astype(np.float32), on_disk.FeatureFile(3)
    for part in np.split(features, [20]):
        file.append(part)
    first, second = rng.integers(50, size=30), rng.integers(30, size=20)
    assert np.array_equal(file.take(first)[second], features[first][second]) and file[second[:0]].shape == (0, 3)


def test_one_fold_and_a_sample_of_pseudo_labels_score_as_new_photos_do(monkeypatch):
    monkeypatch.setattr(assessment, "_ENOUGH", 100)
    monkeypatch.setattr(assessment, "_SAMPLE", 400)
    data = Clusters([300] * 4 + [100] * 16, spread=2.2)
    examples, fitter = Examples(data.features, data.labels(80), Provenance.independent(2800)), RidgeHead(data.spans)
    model = Taught.fit(fitter, examples)
    scores = cross_validate(model, examples, fitter, 5).scores
    assert scores["images"] == 320 and abs(scores["top1"] - 100 * data.accuracy(model.classify)) < scores["margin"]
    sizes = model.class_sizes(np.arange(2800))
    assert sizes.sum() == pytest.approx(2800) and sizes[:4].min() > 1.5 * sizes[4:].max()


@pytest.mark.filterwarnings("ignore::hiermatch_mm.apis.Notice")
@pytest.mark.parametrize("most_images", [0, 1000])
def test_every_command_gives_the_same_with_its_features_on_disk(tmp_path, monkeypatch, most_images):
    truth = write_animals(tmp_path)
    monkeypatch.setattr(head, "_MOST_IMAGES", most_images)
    monkeypatch.setattr(advising, "_POOL", 10)

    def results(out):
        model = hiermatch_mm.fit("labels.csv", out, **TINY)
        named = {found.image: found.names for found in model.predict("photos")}
        picked = [found.image for found in hiermatch_mm.suggest(model, "labels.csv", 4)]
        doubted = sorted((found.image, found.rival) for found in hiermatch_mm.audit(model, "labels.csv"))
        return named, picked, doubted, hiermatch_mm.evaluate(model, "truth.csv")["top1"]

    in_memory = results("one")
    monkeypatch.setattr(embedder, "_IN_MEMORY", 1000)
    assert results("two") == in_memory and in_memory[0] == truth
    assert {str(tmp_path / row["image"]) for row in table("labels.csv") if not row["species"]} > set(in_memory[1])
