"""Encoders and a head as one module, and back from a checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.registry import DefaultScope
from torch import Tensor, nn

from hiermatch_mm.artifacts.checkpoint import Checkpoint, load_weights
from hiermatch_mm.artifacts.migrations import upgrade
from hiermatch_mm.artifacts.saved_model import harmless, rebuild
from hiermatch_mm.encoders.encoder import Encoder, TrainedEncoder, views_of
from hiermatch_mm.encoders.settings import is_frozen
from hiermatch_mm.estimators.linear import LinearHead
from hiermatch_mm.estimators.novelty import NoveltyDetector
from hiermatch_mm.images.framing import Framing
from hiermatch_mm.models.backbones.weights import Unfilled
from hiermatch_mm.models.classifier import Classifier
from hiermatch_mm.registry import SCOPE


class Network(nn.Module):
    """The `head` maps the encoders' joined features to finest log-probabilities. `amp` is as for `Embedder`."""

    def __init__(self, encoders: Sequence[Encoder | TrainedEncoder], head: nn.Module, amp: bool) -> None:
        super().__init__()
        self.encoders: Any = nn.ModuleList(encoders)
        self.head, self.amp = head, amp


class _TrainedHead(nn.Module):
    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, features: Tensor) -> Tensor:
        return self.classifier.classify(features)[-1]


def restore(checkpoint: Checkpoint, path: Path) -> tuple[Network, NoveltyDetector | None]:
    """Return them in evaluation mode. Nothing is downloaded."""
    meta = checkpoint["meta"]
    if is_frozen(meta):
        saved = harmless(meta["model"]["encoders"], path)
        with DefaultScope.overwrite_default_scope(SCOPE), Unfilled():
            encoders = [Encoder(**part | {"framing": Framing(**part["framing"])}) for part in saved]
        checkpoint = upgrade(checkpoint, views_of(encoders))
        state = checkpoint["state_dict"]
        head = {name.removeprefix("head."): value for name, value in state.items() if name.startswith("head.")}
        network = Network(encoders, LinearHead.from_state(head), meta["model"]["amp"])
        load_weights(network, state, path)
    else:
        trained = rebuild(checkpoint, path)
        network = Network([TrainedEncoder(trained)], _TrainedHead(trained.classifier), amp=False)
        checkpoint = upgrade(checkpoint, views_of(network.encoders))
    detector = checkpoint.get("novelty_detector")
    return network.eval(), detector and NoveltyDetector.from_state(detector)
