"""A frozen config's encoders, with their text sides."""

from collections.abc import Mapping

import torch
from mmengine.config import Config

from hiermatch_mm.artifacts.checkpoint import to_plain
from hiermatch_mm.artifacts.privacy import without_paths
from hiermatch_mm.artifacts.saved_model import harmless
from hiermatch_mm.devices import choose_device
from hiermatch_mm.features.embedder import Embedder
from hiermatch_mm.features.head import RidgeHead
from hiermatch_mm.features.model import FrozenSettings
from hiermatch_mm.features.names import embed_texts, prompts
from hiermatch_mm.features.published import load_encoder
from hiermatch_mm.structures import Description, Hierarchy


class LoadedEncoders:
    """Embeds images, and makes a head for any tree of classes."""

    def __init__(self, cfg: Config) -> None:
        self._settings, device = FrozenSettings(**cfg.to_dict()["model"]), choose_device(cfg.get("device"))
        loaded = list(map(load_encoder, self._settings.each_encoder(cfg.dataset.get("image_size"))))
        self.encoders = [encoder for encoder, _ in loaded]
        self._texts = [text if self._settings.names else None for _, text in loaded]
        for encoder in self.encoders:
            harmless(without_paths(to_plain(encoder.settings)), "The model")  # refuse what could not be opened again
        self.embedder = Embedder(self.encoders, device, self._settings.amp)

    def head_for(self, hierarchy: Hierarchy, descriptions: Mapping[int, Description]) -> RidgeHead:
        """Embed the class names. Several text sides are averaged."""
        captions = prompts(hierarchy, descriptions)
        names = [
            embed_texts(text, captions, part.num_features, self.embedder.device)
            if text
            else torch.zeros(len(captions), part.num_features)
            for part, text in zip(self.encoders, self._texts, strict=True)
        ]
        joined = torch.cat(names, dim=1) / max(sum(text is not None for text in self._texts), 1)
        return RidgeHead(self.embedder.spans, joined, self._settings.head_settings())
