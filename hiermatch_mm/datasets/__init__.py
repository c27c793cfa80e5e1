"""Readers of each data format, label splits and samplers."""

from hiermatch_mm.datasets.cifar100 import CIFAR100
from hiermatch_mm.datasets.fashion_mnist import FashionMNISTSubset
from hiermatch_mm.datasets.image_set import ArrayImages, Images, ImageSet
from hiermatch_mm.datasets.loading import DatasetPart
from hiermatch_mm.datasets.mmpretrain_source import MMPretrainDataset
from hiermatch_mm.datasets.photos import NABirds, Photos
from hiermatch_mm.datasets.sampler import EvalSampler, HierarchicalSampler
from hiermatch_mm.datasets.source import Source, Splits
from hiermatch_mm.datasets.split import LabelSplit, SplitSettings

__all__ = [
    "CIFAR100",
    "ArrayImages",
    "DatasetPart",
    "EvalSampler",
    "FashionMNISTSubset",
    "HierarchicalSampler",
    "ImageSet",
    "Images",
    "LabelSplit",
    "MMPretrainDataset",
    "NABirds",
    "Photos",
    "Source",
    "SplitSettings",
    "Splits",
]
