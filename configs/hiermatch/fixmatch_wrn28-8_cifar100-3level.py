_base_ = "fixmatch_wrn28-8_cifar100.py"

split = dict(budget=(7000, 2000, 1000))
