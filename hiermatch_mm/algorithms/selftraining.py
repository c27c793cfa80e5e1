"""Self-training in one round, with pseudo-labels that are chosen class by class (after Zou et al., 2018)."""

import warnings

import torch
from torch import Tensor

from hiermatch_mm.algorithms.base import Algorithm, Network, Terms, cross_entropy, forward_together
from hiermatch_mm.algorithms.pseudo_labels import PseudoLabeller, rows_with_weight
from hiermatch_mm.algorithms.running import from_all_ranks
from hiermatch_mm.errors import Notice, require
from hiermatch_mm.registry import MODELS
from hiermatch_mm.structures import UNKNOWN, Hierarchy, LabelTable, ViewBatch

_CANDIDATES, _SHARPNESS, _BALANCING_ROUNDS = 5, 4, 20
_TOO_LATE = (
    "SelfTraining has no pseudo-labels, since it got no unlabelled image before its start. Lower unlabelled_from."
)


@MODELS.register_module()
class SelfTraining(Algorithm):
    """Notes its predictions for the unlabelled images that it is given before `start`, and then trains on the surest.

    Pseudo-labels are made once, so a step needs no pass of its own for them. Set the sampler's `unlabelled_from`
    far enough before `start` for most images to be drawn.

    Args:
        start: The share of the run after which pseudo-labels are trained on.
        keep: The share of each class's pseudo-labels that is kept, among images with no label. Those that agree
            with a coarse label are all kept.
        lambda_u: The weight of their mean cross-entropy, which is at the finest level.
        label_smoothing: Of real labels and pseudo-labels.

    Attributes:
        candidates: `[images, 5]`: each one's likeliest classes. Their `probs` are 0 until it is drawn.
    """

    unlabelled_views = ("weak",)
    candidates: Tensor
    probs: Tensor

    def __init__(
        self,
        hierarchy: Hierarchy,
        start: float = 0.85,
        keep: float = 0.4,
        lambda_u: float = 1.0,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(hierarchy)
        require(0 < start < 1, f"SelfTraining's start is a share of the run, above 0 and below 1, not {start}.")
        require(0 <= keep <= 1, f"SelfTraining's keep must be from 0 to 1, not {keep}.")
        self.start, self.keep = start, keep
        self.labeller = PseudoLabeller(hierarchy, lambda_u, True, False, 0, label_smoothing)
        self.register_buffer("probs", torch.zeros(0, min(_CANDIDATES, hierarchy.sizes[-1])))
        self.register_buffer("candidates", self.probs.long())
        self._targets: Tensor | None = None  # these follow from the buffers, so a resumed run makes them again

    def prepare(self, labels: LabelTable) -> None:
        self.probs = self.probs.new_zeros(len(labels), self.probs.shape[1])
        self.candidates = self.probs.long()
        self._shares, self._has_label = torch.from_numpy(labels.class_shares()[-1]), torch.from_numpy(labels.depths > 0)

    def forward(self, network: Network, batch: ViewBatch) -> Terms:
        labelled, unlabelled, smoothing = batch.labelled, batch.unlabelled, self.labeller.label_smoothing
        if batch.progress < self.start:
            if len(unlabelled):
                self._note(unlabelled.indices, self.labeller(network, unlabelled)[-1])
            return {
                "loss_sup": self.label_loss(network(labelled.views[0]), labelled.labels, labelled.weights, smoothing)
            }

        if self._targets is None:
            self._targets = self.choose().to(self.probs.device)
            if len(unlabelled) and not self.probs.any():
                warnings.warn(_TOO_LATE, Notice, stacklevel=1)
        rows = rows_with_weight(self._targets[unlabelled.indices, None] != UNKNOWN)
        on_labelled, on_others = forward_together(network, labelled.views[0], unlabelled.views[0][rows])
        # The coarsely labelled images of the batch have pseudo-labels too.
        targets = self._targets[torch.cat([labelled.indices, unlabelled.indices[rows]]), None]
        weights = (targets != UNKNOWN) / (targets != UNKNOWN).sum().clamp(min=1)
        pseudo = cross_entropy([torch.cat([on_labelled[-1], on_others[-1]])], targets, weights, smoothing)[0]
        return {
            "loss_sup": self.label_loss(on_labelled, labelled.labels, labelled.weights, smoothing),
            "loss_unsup": self.labeller.lambda_u * pseudo,
        }

    def choose(self) -> Tensor:
        """Return each image's pseudo-label, or -1. It is worked out on the CPU, so that all ranks agree."""
        targets = torch.full((len(self.probs),), UNKNOWN)
        drawn = self.probs[:, 0].nonzero()[:, 0]
        if not len(drawn):
            return targets
        candidates, logits = self.candidates[drawn].cpu(), _SHARPNESS * self.probs[drawn].cpu().double().log()
        bias = torch.zeros_like(self._shares)
        for _ in range(_BALANCING_ROUNDS):  # Sinkhorn's: a class that is predicted too often would only grow
            sizes = torch.bincount(candidates.ravel(), (logits + bias[candidates]).softmax(dim=1).ravel(), len(bias))
            bias += (self._shares * len(drawn) / sizes.clamp(min=1e-6)).log()
        confidence, best = (logits + bias[candidates]).log_softmax(dim=1).max(dim=1)
        drawn, classes = drawn.cpu(), candidates.gather(1, best[:, None])[:, 0]
        targets[drawn] = classes
        free = (~self._has_label[drawn]).nonzero()[:, 0]
        order = free[confidence[free].argsort(descending=True, stable=True)]
        for members in order[classes[order].argsort(stable=True)].split(
            torch.bincount(classes[free], minlength=1).tolist()
        ):
            targets[drawn[members[round(self.keep * len(members)) :]]] = UNKNOWN
        return targets

    def _note(self, images: Tensor, probs: Tensor) -> None:
        images, probs, classes = map(from_all_ranks, (images, *probs.topk(self.probs.shape[1])))
        first = (images[:, None] == images).int().argmax(dim=1)  # an image that is there twice gets one of its rows
        self.probs[images], self.candidates[images] = probs[first].to(self.probs), classes[first]
