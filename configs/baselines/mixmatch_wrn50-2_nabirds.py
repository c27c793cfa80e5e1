_base_ = "../hiermatch/mixmatch_wrn50-2_nabirds.py"

split = dict(budget=(4972,))
