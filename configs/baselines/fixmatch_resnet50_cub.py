_base_ = "../hiermatch/fixmatch_resnet50_cub.py"

split = dict(budget=(0.1,))
