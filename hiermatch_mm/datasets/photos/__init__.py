"""Users' own photos: label files, class folders, COCO-style JSON and NABirds.

Each reader gives `Records`. `catalogue` turns them into a tree and one label per image.
"""

from hiermatch_mm.datasets.photos.catalogue import Catalogue, read_catalogue
from hiermatch_mm.datasets.photos.source import NABirds, Photos

__all__ = ["Catalogue", "NABirds", "Photos", "read_catalogue"]
