"""Networks that map images to features."""

from torch.nn import Identity

from hiermatch_mm.models.backbones.convnet import ConvNet
from hiermatch_mm.models.backbones.pretrained import MMPretrainBackbone, TimmBackbone
from hiermatch_mm.models.backbones.wide_resnet import WideResNet
from hiermatch_mm.registry import MODELS

MODELS.register_module(module=Identity)  # for datasets of ready features

__all__ = ["ConvNet", "MMPretrainBackbone", "TimmBackbone", "WideResNet"]
