"""Networks that map images to features."""

from hiermatch_mm.models.backbones.convnet import ConvNet
from hiermatch_mm.models.backbones.open_clip import OpenClipBackbone
from hiermatch_mm.models.backbones.pretrained import MMPretrainBackbone, TimmBackbone
from hiermatch_mm.models.backbones.wide_resnet import WideResNet

__all__ = ["ConvNet", "MMPretrainBackbone", "OpenClipBackbone", "TimmBackbone", "WideResNet"]
