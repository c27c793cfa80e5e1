"""Users' labels: tables, class folders and other tools' exports. Nothing here needs torch.

Each reader gives `Records`. `catalogue` turns them into a tree and one label per image.
"""

from hiermatch_mm.labels.catalogue import Catalogue, Labels, as_list, read_catalogue

__all__ = ["Catalogue", "Labels", "as_list", "read_catalogue"]
