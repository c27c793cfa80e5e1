_base_ = "../hiermatch/fixmatch_resnet50_semi-inat.py"

split = dict(budget=(1.0,))
