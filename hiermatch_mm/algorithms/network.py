"""What an algorithm computes with: the classifier, and perhaps a teacher that follows it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


@dataclass(frozen=True)
class Network:
    """Maps views `[n, ...]` to log-probabilities `[n, classes]` per level.

    Attributes:
        teacher: The moving average, if the algorithm has a `teacher_decay`. It takes no gradient.
    """

    classifier: Callable[..., Any]
    teacher: "Network | None" = None

    def __call__(self, views: Tensor) -> list[Tensor]:
        return self.classifier(views)

    def with_features(self, views: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the backbone's features `[n, num_features]` too."""
        return self.classifier(views, with_features=True)


class Teacher(nn.Module):
    """A copy of a classifier whose weights are a moving average of that one's.

    The decay at step t is min(decay, t / (t + 9)), so it starts as the student and forgets the first weights.
    Like the student it normalises each batch by its own statistics, so that ranks need not share any.
    """

    def __init__(self, student: nn.Module, decay: float) -> None:
        super().__init__()
        self.classifier: Any = copy.deepcopy(student).requires_grad_(False)
        self.decay, self._step = decay, -1

    @torch.no_grad()
    def follow(self, student: nn.Module, step: int) -> None:
        """Take in the weights that a step starts from. Further batches of that step change nothing."""
        if step != self._step:
            self._step, decay = step, min(self.decay, step / (step + 9))
            get_ema_multi_avg_fn(decay)(list(self.parameters()), list(student.parameters()), None)
            for ours, theirs in zip(self.buffers(), student.buffers(), strict=True):
                ours.copy_(theirs)
