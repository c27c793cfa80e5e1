_base_ = "supervised_wrn28-8_cifar100-10k.py"

split = dict(budget=(45000,))
