"""Small datasets and batches for tests of samplers and losses."""

import numpy as np
import torch

from hiermatch_mm.datasets import ArrayImages, ImageSet
from hiermatch_mm.structures import LabelTable, Rows, ViewBatch


def partly_labelled(hierarchy, per_depth, seed=0):
    """`per_depth[d]` images are labelled at d levels."""
    rng = np.random.default_rng(seed)
    depths = rng.permutation(np.repeat(np.arange(len(per_depth)), per_depth))
    labels = LabelTable.from_finest(hierarchy, rng.integers(hierarchy.sizes[-1], size=len(depths))).truncate(depths)
    return ImageSet(ArrayImages(np.zeros((len(depths), 1, 1, 1), np.uint8)), labels)


def fixed_views(dataset, plan, views, algorithm, progress=0.0):
    """Make a batch whose k-th view of image i is `views[k, i]`."""
    indices, weights = torch.from_numpy(plan.indices), torch.from_numpy(plan.weights).double()
    labels = torch.from_numpy(dataset.labels.values[plan.indices])

    def rows(span, names):
        return Rows(
            tuple(views[k, indices[span]] for k in range(len(names))), labels[span], weights[span], indices[span]
        )

    labelled = rows(slice(plan.num_labelled), algorithm.labelled_views)
    unlabelled = rows(slice(plan.num_labelled, None), algorithm.unlabelled_views)
    return ViewBatch(
        labelled, unlabelled, plan.groups, plan.num_coarse, progress, np.random.default_rng(plan.seed), plan.step
    )
