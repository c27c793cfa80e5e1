"""Small published models in local folders, and features with a known answer."""

import json
from pathlib import Path

import numpy as np
import torch

from hiermatch_mm.estimators.head import HeadFitter
from hiermatch_mm.evaluation.examples import Examples
from hiermatch_mm.structures import LabelTable
from tests.support.parts import tree


def write_clip(folder="clip", seed=0, text=None, **preprocessing):
    """A copy of an open_clip repository, with random weights. Returns the folder's absolute path."""
    import open_clip

    model = {
        "embed_dim": 16,
        "vision_cfg": {"image_size": 24, "layers": 4, "width": 32, "head_width": 16, "patch_size": 8},
        "text_cfg": {"context_length": 16, "width": 8, "heads": 1, "layers": 1, **(text or {})},
    }
    folder = Path(folder).absolute()
    folder.mkdir()
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": model, "preprocess_cfg": preprocessing}))
    torch.manual_seed(seed)
    torch.save(open_clip.CLIP(**model).state_dict(), folder / "open_clip_pytorch_model.bin")
    return str(folder)


class Clusters:
    """Classes in pairs of siblings, as clouds around random centres. The centres serve as their names' vectors."""

    def __init__(self, sizes, length=48, spread=1.2, seed=0):
        self.rng, self.spread = np.random.default_rng(seed), spread
        self.hierarchy = tree(len(sizes) // 2, 2)
        self.centres = self.rng.normal(size=(len(sizes), length))
        self.classes = np.repeat(np.arange(len(sizes)), sizes)
        self.ranks = np.concatenate([np.arange(size) for size in sizes])
        self.features, self.new = self.sample(), self.sample()
        self.names = torch.nn.functional.normalize(torch.tensor(self.centres).float())

    def sample(self):
        centres = self.centres[self.classes]
        return torch.tensor(centres + self.spread * self.rng.normal(size=centres.shape)).float()

    def labels(self, fine, coarse=0):
        depths = np.select([self.ranks < fine, self.ranks < fine + coarse], [2, 1], 0)
        return LabelTable.from_finest(self.hierarchy, self.classes).truncate(depths)

    def fit(self, labels, names=None, **settings):
        fitter = HeadFitter([self.features.shape[1]], {} if names is None else {"0": names}, **settings)
        return fitter.fit(Examples.independent(self.features, labels))[0]

    def accuracy(self, classify, features=None):
        return float(
            np.mean(classify(self.new if features is None else features).argmax(dim=1).numpy() == self.classes)
        )
