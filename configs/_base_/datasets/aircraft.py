_base_ = "photos_224.py"

dataset = dict(type="Aircraft", data_root="data/fgvc-aircraft-2013b")
# 30 manufacturers, 70 families and 100 variants. A tenth of the labels name the variant, and 40% the family.
split = dict(budget=(0.1, 0.4, 0.5), val_size=0.1)
