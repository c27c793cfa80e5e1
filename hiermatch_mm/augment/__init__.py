"""Augmentation of whole uint8 batches, on whatever device they are on."""

from hiermatch_mm.augment.rand_augment import RandAugment
from hiermatch_mm.augment.transforms import CenterCrop, Cutout, RandomCrop, RandomFlip, Transform

__all__ = ["CenterCrop", "Cutout", "RandAugment", "RandomCrop", "RandomFlip", "Transform"]
