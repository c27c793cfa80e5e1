"""Augmentation of whole uint8 batches, on whatever device they are on."""

from hiermatch_mm.augment.jitter import ColorJitter, RandomGrayscale
from hiermatch_mm.augment.rand_augment import RandAugment
from hiermatch_mm.augment.resized_crop import RandomResizedCrop
from hiermatch_mm.augment.transforms import CenterCrop, Cutout, RandomCrop, RandomFlip, Transform

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Cutout",
    "RandAugment",
    "RandomCrop",
    "RandomFlip",
    "RandomGrayscale",
    "RandomResizedCrop",
    "Transform",
]
