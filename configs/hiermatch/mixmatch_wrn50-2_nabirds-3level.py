_base_ = "mixmatch_wrn50-2_nabirds.py"

split = dict(budget=(3475, 991, 506))
