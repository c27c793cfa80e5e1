"""The slower look at the labels: the score, the doubtful labels, and the clusters that fit no class."""

from collections.abc import Generator
from dataclasses import dataclass, field

import numpy as np

from hiermatch_mm.active.label_issues import LabelIssues
from hiermatch_mm.estimators.assessment import Validation
from hiermatch_mm.estimators.fitted import FittedModel
from hiermatch_mm.estimators.head import Evidence, HeadFitter
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import out_of_fold
from hiermatch_mm.labels.decisions import suggested_and_easy
from hiermatch_mm.structures import Provenance
from hiermatch_mm.web.advice import Advice, sample_to_fit
from hiermatch_mm.web.session import Snapshot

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
        evidence: What they say about the head's settings, which the quick refits then go by.
    """

    score: Score | None = None
    no_score: str | None = "no label can be held out yet"
    doubts: list[tuple[int, int, int, float]] = field(default_factory=list)
    evidence: Evidence | None = None


def review(advice: Advice, fitter: HeadFitter, found: Provenance, val: np.ndarray) -> Generator[None, None, Review]:
    """Cross-validate as `fit` and `audit` do, pausing after each head. `val` are any validation photos."""
    snapshot, shape = advice.snapshot, advice.snapshot.shape
    if shape.labels is None or advice.classify is None:
        return Review()
    provenance = Provenance(found.groups, found.contents, *suggested_and_easy(snapshot.picks))
    examples = Examples(advice.features, shape.labels.take(snapshot.labels), provenance)
    rows = np.flatnonzero(advice.ready & snapshot.usable)
    train = examples.take(rows)
    sample = train.take(sample_to_fit(train.labels, np.arange(len(train))))
    head, evidence = fitter.fit(sample)
    yield

    def fit(kept: np.ndarray) -> FittedModel:
        some = train.take(sample_to_fit(train.labels, kept))
        return FittedModel.of_head(*fitter.fixed(evidence).fit(some), some, fitter.seed)

    issues, folds = LabelIssues.none(len(train)), []
    for fold in out_of_fold(fit, train.labels, train.provenance.groups, train.labels.labelled(0), _FOLDS, fitter.seed):
        issues.add(fold.model.classify, train.features, fold)
        folds.append(fold)
        yield

    model = FittedModel.of_head(head, evidence, sample, fitter.seed)
    validation = Validation.for_model(model, train, examples.take(val) if len(val) else None, seed=fitter.seed)
    assessed = validation.assess(model) if len(val) else validation.assess_folds(folds)
    doubts = _doubts(issues, rows, snapshot)
    if assessed is None:
        return Review(doubts=doubts, evidence=evidence)
    scores, score = assessed.scores, None
    for level in (level for level in train.labels.hierarchy.levels if f"{level}/margin" in scores):
        top1, margin, held_out = (scores[f"{level}/{name}"] for name in ("top1", "margin", "images"))
        score = Score(train.labels.counts[0], level, top1, margin, int(held_out))
    return Review(score, assessed.no_score, doubts, evidence)


def _doubts(issues: LabelIssues, rows: np.ndarray, snapshot: Snapshot) -> list[tuple[int, int, int, float]]:
    shape, doubted = snapshot.shape, np.flatnonzero(issues.score > np.log(2))  # a toss-up is not worth a look
    assert shape.labels is not None
    lineages, listed = shape.labels.hierarchy.lineages(), []
    for at in doubted[np.argsort(-issues.score[doubted], kind="stable")][:1000]:
        row, depth = int(rows[at]), int(issues.depth[at])
        line = shape.lineages[shape.leaves[np.argmax(lineages[:, depth - 1] == issues.rival[at])], : depth + 1]
        listed.append((row, int(snapshot.labels[row]), int(line[line >= 0][-1]), float(issues.rival_probability[at])))
    return listed
