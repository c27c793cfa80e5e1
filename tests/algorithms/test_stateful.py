"""Each algorithm with running state, against a naive version of one level, over hundreds of steps."""

import copy
from collections import Counter

import numpy as np
import pytest
import torch
from scipy.special import softmax

from hiermatch_mm.algorithms import (
    Contrastive,
    FixMatch,
    FlexMatch,
    FreeMatch,
    MeanTeacher,
    Network,
    SimMatch,
    SoftMatch,
)
from hiermatch_mm.algorithms.network import Teacher
from hiermatch_mm.datasets import HierarchicalSampler
from hiermatch_mm.models import MarginalHead
from tests.support.batches import fixed_views, partly_labelled
from tests.support.parts import tree

TREE = tree(2, 3)
DATA = partly_labelled(TREE, [20, 8, 9])
STEPS, MOMENTUM = 250, 0.95


class Model(MarginalHead):
    """Its views are its features."""

    def forward(self, views, with_features=False):
        return (views, super().forward(views)) if with_features else super().forward(views)


class Mean:
    """Keeps every batch, and weighs it by its age."""

    def __init__(self):
        self.batches = []

    def __call__(self, values, weights):
        self.batches.append((weights @ values, weights.sum()))
        ages = MOMENTUM ** np.arange(len(self.batches))[::-1]
        sums, totals = map(np.array, zip(*self.batches, strict=True))
        return ages @ sums / (ages @ totals)


def steps(algorithm):
    """Yield each level's terms and arrays, while the network drifts and grows surer."""
    torch.manual_seed(0)
    model, views, sampler = (
        Model(5, TREE).double(),
        torch.randn(2, len(DATA), 5).double(),
        HierarchicalSampler(DATA, 4, 3),
    )
    teacher = Teacher(model, algorithm.teacher_decay or 0)
    for part in algorithm.modules():
        getattr(part, "prepare", lambda labels: None)(DATA.labels)
    algorithm.double()
    for step in range(STEPS):
        model.classifier.weight.data += 0.15 * torch.randn(6, 5)
        batch = fixed_views(DATA, sampler.plan(step), views + 0.3 * torch.randn(views.shape), algorithm, step / STEPS)
        teacher.follow(model, step)
        with torch.no_grad():
            terms = algorithm(Network(model, Network(teacher.classifier)), batch)
            rows = batch.unlabelled
            for level, (weak, strong) in enumerate(zip(*map(model, rows.views), strict=True)):
                found = {name: value[level].item() for name, value in terms.items() if name != "pseudo_labels"}
                yield (
                    level,
                    found,
                    weak.exp().numpy(),
                    strong.exp().numpy(),
                    rows.weights[:, level].numpy(),
                    batch,
                    model,
                )


def hard_losses(weak, strong):
    return -np.log(strong[np.arange(len(weak)), weak.argmax(axis=1)])


def test_alignment():
    means = [Mean(), Mean()]
    for level, terms, weak, strong, weights, *_ in steps(FixMatch(TREE, 0.6, align=True, momentum=MOMENTUM)):
        scaled = weak * DATA.labels.class_shares()[level] / means[level](weak, weights)
        passed = scaled.max(axis=1) >= 0.6 * scaled.sum(axis=1)
        assert terms["loss_unsup"] == pytest.approx((weights * passed) @ hard_losses(scaled, strong))


def test_softmatch():
    means = [Mean(), Mean()]
    for level, terms, weak, strong, weights, *_ in steps(SoftMatch(TREE, align=False, momentum=MOMENTUM)):
        confidence = weak.max(axis=1)
        mean, square = means[level](np.stack([confidence, confidence**2], axis=1), weights)
        mask = np.where(confidence >= mean, 1, np.exp(-((confidence - mean) ** 2) / (2 * (square - mean**2) / 4)))
        assert terms["loss_unsup"] == pytest.approx((weights * mask) @ hard_losses(weak, strong))


def test_freematch():
    def per_win(probs, wins):
        ratios = np.array([total / won if won > 1e-8 else 0 for total, won in zip(probs, wins, strict=True)])
        return ratios / (ratios.sum() or 1)

    means = [[Mean(), Mean(), Mean()] for _ in range(2)]
    for level, terms, weak, strong, weights, *_ in steps(FreeMatch(TREE, lambda_f=2, momentum=MOMENTUM)):
        wins = np.eye(weak.shape[1])
        values = (weak.max(axis=1), weak, wins[weak.argmax(axis=1)])
        overall, by_class, won = (mean(value, weights) for mean, value in zip(means[level], values, strict=True))
        passed = weights * (weak.max(axis=1) >= (overall * by_class / by_class.max())[weak.argmax(axis=1)])
        pairs = zip(per_win(by_class, won), per_win(passed @ strong, passed @ wins[strong.argmax(axis=1)]), strict=True)
        assert terms["loss_unsup"] == pytest.approx(passed @ hard_losses(weak, strong))
        assert terms["loss_fair"] == pytest.approx(2 * sum(a * np.log(b) for a, b in pairs if b), abs=1e-6)


def test_flexmatch():
    selected, rates = [dict.fromkeys(DATA.labels.unlabelled(level).tolist()) for level in range(2)], set()
    for level, terms, weak, strong, weights, batch, _ in steps(FlexMatch(TREE, 0.8)):
        counts = Counter(selected[level].values())
        beta = np.array([counts[at] / max(counts.values()) for at in weak.argmax(axis=1)])
        passed = weak.max(axis=1) >= 0.8 * beta / (2 - beta)
        assert terms["loss_unsup"] == pytest.approx((weights * passed) @ hard_losses(weak, strong))
        for image, probs, weight in zip(batch.unlabelled.indices.tolist(), weak, weights, strict=True):
            if probs.max() >= 0.8 and weight:
                selected[level][image] = probs.argmax()
        rates.add(terms["pass_rate"])
    assert len(rates) > 5


def test_mean_teacher():
    average = None
    for level, terms, _, student, weights, batch, model in steps(MeanTeacher(TREE, decay=0.9, lambda_u=3, rampup=0.5)):
        if level == 0:
            average, decay = average or copy.deepcopy(model), min(0.9, batch.step / (batch.step + 9))
            for ours, theirs in zip(average.parameters(), model.parameters(), strict=True):
                ours.data = decay * ours.data + (1 - decay) * theirs.data
        target = average(batch.unlabelled.views[0])[level].exp().numpy()
        ramp = min(batch.step / (STEPS / 2), 1)
        assert terms["loss_unsup"] == pytest.approx(3 * ramp * weights @ ((student - target) ** 2).mean(axis=1))


def test_simmatch():
    algorithm, memory = SimMatch(TREE, 5, threshold=0.6, width=4, align=False), {}

    def unit(values):
        return values / np.linalg.norm(values, axis=-1, keepdims=True)

    for level, terms, weak, strong, weights, batch, _ in steps(algorithm):
        views = (batch.labelled.views[0], *batch.unlabelled.views)
        labelled, first, second = (unit(algorithm.projector(view).numpy()) for view in views)
        images = batch.labelled.indices.numpy()
        for image in set(images.tolist()) if level == 0 else ():
            memory[image] = unit(0.7 * memory.get(image, 0) + 0.3 * labelled[images == image].mean(axis=0))
        known = [image for image in memory if DATA.labels.values[image, level] >= 0]
        classes, bank = DATA.labels.values[known, level], np.array([memory[image] for image in known])
        by_class = by_image = 0
        for row, weight in enumerate(weights):
            similar = softmax(bank @ first[row] / 0.1)
            target = 0.9 * weak[row] + 0.1 * np.bincount(classes, similar, weak.shape[1])
            by_class -= weight * (target.max() >= 0.6) * target @ np.log(strong[row])
            similar *= weak[row][classes]
            by_image -= weight * similar / similar.sum() @ np.log(softmax(bank @ second[row] / 0.1))
        assert (terms["loss_unsup"], terms["loss_in"]) == pytest.approx((by_class, by_image))


def test_contrastive():
    algorithm = Contrastive(TREE, 5, temperature=0.3, sharpening=0.5, lambda_c=2, lambda_u=3, width=4, align=False)
    torch.manual_seed(0)
    model, views = Model(5, TREE), torch.randn(2, len(DATA), 5)
    batch = fixed_views(DATA, HierarchicalSampler(DATA, 4, 3).plan(0), views, algorithm, 0.1)
    with torch.no_grad():
        terms, rows = algorithm(Network(model), batch), batch.unlabelled
        first, second = map(model, rows.views)
        units = torch.nn.functional.normalize(algorithm.projector(torch.cat(rows.views))).numpy()
    for level, weights in enumerate(rows.weights.T.numpy()):
        one, other = first[level].numpy(), second[level].numpy()
        swapped = softmax(2 * one, axis=1) * other + softmax(2 * other, axis=1) * one
        assert terms["loss_unsup"][level] == pytest.approx(-weights @ swapped.sum(axis=1) / 2, rel=1e-5)
    costs, count = [], len(rows)
    for at, unit in enumerate(units):
        others = [np.exp(unit @ units[row] / 0.3) for row in range(2 * count) if row % count != at % count]
        costs.append(np.log(sum(others)) - unit @ units[(at + count) % (2 * count)] / 0.3)
    assert terms["loss_contrast"] == pytest.approx(2 * np.mean(costs), rel=1e-5)
