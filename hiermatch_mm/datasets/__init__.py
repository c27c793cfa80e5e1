"""Readers of each data format, label splits and samplers."""

from hiermatch_mm.datasets.benchmarks import CUB, Aircraft, INat21Mini, NABirds, SemiINat
from hiermatch_mm.datasets.cifar100 import CIFAR100
from hiermatch_mm.datasets.fashion_mnist import FashionMNISTSubset
from hiermatch_mm.datasets.image_set import ArrayImages, Images, ImageSet
from hiermatch_mm.datasets.loading import DatasetPart
from hiermatch_mm.datasets.mmpretrain_source import MMPretrainDataset
from hiermatch_mm.datasets.photos import Photos
from hiermatch_mm.datasets.sampler import EvalSampler, HierarchicalSampler
from hiermatch_mm.datasets.source import Source, Splits
from hiermatch_mm.datasets.split import LabelSplit, SplitSettings

__all__ = [
    "CIFAR100",
    "CUB",
    "Aircraft",
    "ArrayImages",
    "DatasetPart",
    "EvalSampler",
    "FashionMNISTSubset",
    "HierarchicalSampler",
    "INat21Mini",
    "ImageSet",
    "Images",
    "LabelSplit",
    "MMPretrainDataset",
    "NABirds",
    "Photos",
    "SemiINat",
    "Source",
    "SplitSettings",
    "Splits",
]
