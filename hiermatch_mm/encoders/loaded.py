"""A frozen config's encoders, with their text sides."""

from collections.abc import Mapping
from itertools import accumulate

from mmengine.config import Config

from hiermatch_mm.artifacts.checkpoint import to_plain
from hiermatch_mm.artifacts.privacy import without_paths
from hiermatch_mm.artifacts.saved_model import harmless
from hiermatch_mm.devices import choose_device
from hiermatch_mm.encoders.embedder import Embedder
from hiermatch_mm.encoders.names import embed_texts, prompts
from hiermatch_mm.encoders.published import load_encoder
from hiermatch_mm.encoders.settings import FrozenSettings
from hiermatch_mm.estimators.head import HeadFitter
from hiermatch_mm.structures import Description, Hierarchy


class LoadedEncoders:
    """Embeds images, and makes what fits a head for any tree of classes."""

    def __init__(self, cfg: Config) -> None:
        self._settings, device = FrozenSettings(**cfg.to_dict()["model"]), choose_device(cfg.get("device"))
        self._seed = (cfg.get("randomness") or {}).get("seed") or 0
        loaded = list(map(load_encoder, self._settings.each_encoder(cfg.dataset.get("image_size"))))
        self.encoders = [encoder for encoder, _ in loaded]
        self._texts = [text if self._settings.names else None for _, text in loaded]
        for encoder in self.encoders:
            harmless(without_paths(to_plain(encoder.settings)), "The model")  # refuse what could not be opened again
        self.embedder = Embedder(self.encoders, device, self._settings.amp)

    def fitter_for(self, hierarchy: Hierarchy, descriptions: Mapping[int, Description]) -> HeadFitter:
        """Embed the class names. Several text sides are averaged."""
        captions, count = prompts(hierarchy, descriptions), sum(text is not None for text in self._texts)
        first_views = accumulate((len(part.views) for part in self.encoders), initial=0)
        names = {
            str(view): embed_texts(text, captions, part.views[0], self.embedder.device) / count
            for view, part, text in zip(first_views, self.encoders, self._texts, strict=False)
            if text
        }
        return HeadFitter(self.embedder.views, names, self._settings.head_settings(), self._seed)
