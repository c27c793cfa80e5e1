"""The slower look at the labels: the score, the doubtful labels, and the clusters that fit no class."""

from collections.abc import Generator
from dataclasses import dataclass, field

import numpy as np
import torch

from hiermatch_mm.evaluation import Guesses, Scores
from hiermatch_mm.evaluation.estimate import class_shares, estimate, rows_to_score
from hiermatch_mm.evaluation.folds import Classify, as_taught, in_batches, make_folds
from hiermatch_mm.evaluation.selection import Doubts
from hiermatch_mm.features.head import RidgeHead
from hiermatch_mm.labels.decisions import suggested_and_easy
from hiermatch_mm.structures import LabelTable, Provenance
from hiermatch_mm.web.advice import Advice, sample_to_fit

_FOLDS = 5


@dataclass(frozen=True)
class Score:
    """The top-1 at `level` for new photos, with its margin, from a model that had so many `labels`."""

    labels: int
    level: str
    top1: float
    margin: float
    held_out: int


@dataclass(frozen=True)
class Review:
    """What held-out labels show.

    Attributes:
        no_score: Why the deepest level has no score.
        doubts: Photos with their label and its rival as nodes, and the rival's probability. The worst come first.
    """

    score: Score | None = None
    no_score: str | None = "no label can be held out yet"
    doubts: list[tuple[int, int, int, float]] = field(default_factory=list)


def review(advice: Advice, head: RidgeHead, found: Provenance, val: np.ndarray) -> Generator[None, None, Review]:
    """Cross-validate as `fit` and `audit` do, pausing after each fold. `val` are any validation photos."""
    snapshot, shape = advice.snapshot, advice.snapshot.shape
    if shape.labels is None or advice.classify is None:
        return Review()
    labels, rows = shape.labels.take(snapshot.labels), np.flatnonzero(advice.ready & snapshot.usable)
    provenance = Provenance(found.groups, found.contents, *suggested_and_easy(snapshot.picks))
    train, tree = labels.take(rows), labels.hierarchy
    scored = val if len(val) else rows
    scored = scored[rows_to_score(labels.take(scored), provenance.take(scored))]
    scores, guesses, doubts = Scores(tree), [], Doubts.none(len(labels))

    def score(classify: Classify, some: np.ndarray, truth: LabelTable) -> None:
        for part, log_probs in in_batches(classify, advice.features, np.intersect1d(some, scored)):
            scores.add(log_probs, torch.from_numpy(truth.values[part]))
            guesses.append(Guesses.decode(scores.decoder, log_probs, part, truth.values[part]))

    score(advice.classify, val, labels)
    for kept, hidden in make_folds(train, provenance.groups[rows], train.labelled(0), _FOLDS):
        fitted = sample_to_fit(labels, rows[kept])
        classify = head.classifier(advice.features[fitted], labels.take(fitted))
        testable = as_taught(labels, labels.take(fitted))
        score(classify, rows[hidden], testable)
        for part, log_probs in in_batches(classify, advice.features, rows[hidden]):
            doubts.put(part, Doubts.weigh(scores.decoder, log_probs, torch.from_numpy(testable.values[part])))
        yield

    doubted = np.flatnonzero(doubts.score > 0)
    doubted, lineages = doubted[np.argsort(-doubts.score[doubted], kind="stable")], tree.lineages()
    listed = []
    for row in doubted[:1000].tolist():
        depth = int(doubts.depth[row])
        line = shape.lineages[shape.leaves[np.argmax(lineages[:, depth - 1] == doubts.rival[row])], : depth + 1]
        listed.append((row, int(snapshot.labels[row]), int(line[line >= 0][-1]), float(doubts.rival_probability[row])))
    if not guesses:
        return Review(doubts=listed)

    joined, depth = Guesses.join(guesses), int(labels.as_given().depths.max())
    sizes = np.bincount(advice.guesses[rows], minlength=len(shape.lineages))[shape.leaves]
    shares, passed_over = (None, [n > 1 for n in train.per_class()]) if len(val) else (class_shares(tree, sizes), None)
    figures, cause = estimate(scores, joined, provenance.groups[joined.images], depth, shares, passed_over)
    for level in (level for level in reversed(tree.levels) if f"{level}/margin" in figures):
        top1, margin, held_out = (figures[f"{level}/{name}"] for name in ("top1", "margin", "images"))
        return Review(Score(train.counts[0], level, top1, margin, int(held_out)), cause, listed)
    return Review(None, cause, listed)
