_base_ = "../hiermatch/fixmatch_resnet50_inat21.py"

split = dict(budget=(0.1,))
