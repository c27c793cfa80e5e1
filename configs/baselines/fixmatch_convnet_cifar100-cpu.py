_base_ = "../hiermatch/fixmatch_convnet_cifar100-cpu.py"

split = dict(budget=(2500,))
