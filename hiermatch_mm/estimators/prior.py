"""How likely the classes without a label are, before any image is assigned to them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.evaluation.folds import in_batches
from hiermatch_mm.evaluation.margins import standard_error
from hiermatch_mm.structures import LabelTable

_SAMPLE = 1000


def prior_counts(labels: LabelTable, least_share: float = 0.0) -> Tensor:
    """Return the Dirichlet prior on the classes' shares: 1 for a class with a label, and at most 1 for the others.

    Those divide among them the chance that the next label is of a new class, which is about the share of labels that
    are alone in their class (Good, 1953), or `least_share` if that is more. So a long list of absent classes weighs no
    more than a short one.
    """
    sizes = labels.per_class()[-1]
    seen, alone = (sizes > 0).sum(), (sizes == 1).sum()
    odds = max((alone + 1) / (sizes.sum() - alone + 1), least_share / (1 - least_share + 1e-6))
    unseen = min(odds * max(seen, 1) / max(len(sizes) - seen, 1), 1)
    return torch.tensor(np.where(sizes > 0, 1, unseen), dtype=torch.float32)


def unseen_share_by_names(
    zero_shot: Callable[[Tensor], Tensor], examples: Examples, weights: np.ndarray, rng: np.random.Generator
) -> float:
    """Return a lower bound on the share of the images that are of classes without a label.

    Labels need not be a random sample, and may leave out classes that are common. The names then give those classes
    more of the other images than of the labelled ones, of which they get only mistakes.
    """
    labels = examples.labels
    is_unseen = torch.from_numpy(labels.per_class()[-1] == 0)
    fine, others = (
        rng.permutation(kind[weights[kind] > 0])[:_SAMPLE] for kind in (labels.labelled(-1), labels.unlabelled(-1))
    )
    if not (is_unseen.any() and len(fine) and len(others)):
        return 0.0

    def as_unseen(indices: np.ndarray) -> np.ndarray:
        batches = in_batches(examples.features.__getitem__, indices)
        return torch.cat(
            [zero_shot(features).softmax(dim=1)[:, is_unseen].sum(dim=1) for _, features in batches]
        ).numpy()

    of_labelled = as_unseen(fine)
    mistakes = of_labelled.mean() + 2 * standard_error(of_labelled, np.ones(len(fine)), labels.values[fine, -1])
    excess = np.average(as_unseen(others), weights=weights[others]) - mistakes
    return float(max(excess, 0) / (1 - of_labelled.mean() + 0.1))
