import copy

import pytest
import torch

import hiermatch_mm
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.models import Classifier
from tests.support.parts import tree
from tests.support.runs import load

TIMM = dict(type="TimmBackbone", name="test_vit", pretrained=False, depth=3, patch_size=4)
ARCH = dict(embed_dims=16, num_layers=3, num_heads=2, feedforward_channels=16)
MMPRETRAIN = dict(type="mmpretrain.VisionTransformer", arch=ARCH, img_size=8, patch_size=4)


def classifier(backbone, **peft):
    return Classifier(backbone, dict(type="MarginalHead"), tree(2, 3), (3, 8, 8), peft=peft or None)


@pytest.mark.parametrize("backbone", [TIMM, MMPRETRAIN], ids=["timm", "mmpretrain"])
def test_lora_equals_a_network_with_the_merged_weights(backbone):
    adapted, merged = classifier(backbone, type="LoRA", rank=2, alpha=6), classifier(backbone)
    assert not merged.load_state_dict(adapted.state_dict(), strict=False).missing_keys
    inputs = torch.randn(4, 3, 8, 8)
    torch.testing.assert_close(adapted(inputs), merged(inputs))
    changed = copy.deepcopy(adapted)  # as a teacher is
    layers = [layer for name, layer in merged.named_modules() if name.endswith(("attn.qkv", "attn.proj"))]
    for adapter, layer in zip(changed.peft.adapters, layers, strict=True):
        adapter.up.weight.data.normal_(std=0.1)
        layer.weight.data += 3 * adapter.up.weight.data @ adapter.down.weight.data
    torch.testing.assert_close(changed(inputs), merged(inputs), atol=1e-4, rtol=1e-4)
    assert not torch.allclose(changed(inputs)[-1], adapted(inputs)[-1], atol=1e-3)


@pytest.mark.parametrize("backbone", [TIMM, MMPRETRAIN], ids=["timm", "mmpretrain"])
def test_only_the_last_blocks_are_trained(backbone):
    parameters = classifier(backbone, type="LastBlocks", count=2).backbone.named_parameters()
    trained = {".".join(name.removeprefix("model.").split(".")[:2]) for name, one in parameters if one.requires_grad}
    blocks, norm = ("blocks", "norm") if backbone is TIMM else ("layers", "ln1")
    assert trained == {f"{blocks}.1", f"{blocks}.2", f"{norm}.weight", f"{norm}.bias"}


def test_a_lora_run_leaves_the_backbone_alone_and_its_checkpoint_predicts(run):
    options = {"model.backbone": TIMM, "model.peft": dict(type="LoRA", rank=2), "train_cfg.max_iters": 8}
    run(options=options)
    first, last = (load(f"run/iter_{step}.pth")["state_dict"] for step in (4, 8))
    moved = {name.split(".")[1] for name in first if not torch.equal(first[name], last[name])}
    assert moved == {"peft", "head"}
    restored = hiermatch_mm.Model("run/iter_8.pth").network.state_dict()
    assert all(torch.equal(restored[f"encoders.0.model.{name}"], last[name]) for name in last if ".peft." in name)


def test_a_layer_that_is_never_called_is_no_target():
    with pytest.raises(HierMatchError, match="calls no linear layer named 'qkv'"):
        classifier(dict(type="ConvNet", channels=(8, 8)), type="LoRA")
