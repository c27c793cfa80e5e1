_base_ = "fixmatch_resnet50_semi-inat.py"

dataset = dict(out_of_class=False)
