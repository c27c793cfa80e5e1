_base_ = "../hiermatch/fixmatch_wrn28-2_cifar100-lt.py"

split = dict(budget=(0.2,))
