_base_ = "fixmatch_convnet_cifar100-cpu.py"

model = dict(algorithm=dict(_delete_=True, type="Supervised"))
