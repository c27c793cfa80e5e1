# The head of `hiermatch fit` on DINOv2-S alone, with 400 fine and 9,600 coarse labels.
_base_ = "../recipes/frozen.py"

dataset = dict(_delete_=True, type="CIFAR100", data_root="data/cifar100", image_size=224)
split = dict(budget=(400, 9600))
model = dict(encoders=[dict(name="timm/vit_small_patch14_dinov2.lvd142m")])
