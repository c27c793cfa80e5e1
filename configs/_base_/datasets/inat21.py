_base_ = "photos_224.py"

dataset = dict(type="INat21Mini", data_root="data/inat21")
# 10,000 species in seven ranks, of which the budget keeps three: species, genus and family.
split = dict(budget=(0.1, 0.4, 0.5), val_size=0.02)
