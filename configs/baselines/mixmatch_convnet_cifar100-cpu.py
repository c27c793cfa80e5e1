_base_ = "../hiermatch/mixmatch_convnet_cifar100-cpu.py"

split = dict(budget=(2500,))
