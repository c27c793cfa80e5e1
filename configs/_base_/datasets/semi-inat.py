_base_ = "photos_224.py"

dataset = dict(type="SemiINat", data_root="data/semi-inat")
# 810 species in seven ranks. The set has its own budget: 9,721 photos have a species, and the others a phylum.
split = dict(budget=None)
