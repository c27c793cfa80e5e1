_base_ = "photos_224.py"

dataset = dict(type="CUB", data_root="data/CUB_200_2011")
# 13 orders, 38 families and 200 species. A tenth of the labels name the species, 40% the family and half the order.
split = dict(budget=(0.1, 0.4, 0.5), val_size=0.1)
