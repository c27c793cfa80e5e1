# `labels` is a label file or a folder of class folders. `hiermatch fit` fills it in.
dataset = dict(type="Photos", labels=None)

# The model is fitted on every label. Its score and calibration come from heads fitted on 4 of 5 folds.
split = dict(val_size=0)
cross_validation = 5

# Neither encoder is the better one on every set of photos, so the head weighs them by the labels.
model = dict(
    type="FrozenModel",
    encoders=[
        dict(name="timm/vit_small_patch14_dinov2.lvd142m"),
        dict(name="hf-hub:timm/ViT-B-16-SigLIP2", layers=(7, 8, 9, 10)),  # these help on photos unlike the web's
    ],
)

randomness = dict(seed=0)
