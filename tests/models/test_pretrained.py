import numpy as np
import pytest
import timm
import torch
from mmengine.logging import HistoryBuffer

from hiermatch_mm.algorithms import HierMatch
from hiermatch_mm.errors import HierMatchError
from hiermatch_mm.models.backbones import MMPretrainBackbone
from hiermatch_mm.models.backbones.weights import fetch
from tests.support.parts import tree

IMAGES = torch.randint(256, (2, 3, 64, 64), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def features(backbone):
    model = HierMatch(backbone, dict(type="SplitHead"), dict(type="Supervised"), tree(3), (3, 64, 64))
    model.init_weights()
    return model.eval().classifier.embed(model.data_preprocessor.for_test(IMAGES))


def normalised(mean, std):
    return (IMAGES - torch.tensor(mean).view(3, 1, 1)) / torch.tensor(std).view(3, 1, 1)


@pytest.mark.parametrize(("name", "arguments"), [("test_resnet", {}), ("test_vit", {"img_size": 64})])
def test_timm_from_a_local_file_with_its_own_normalisation_and_pooling(name, arguments):
    source = timm.create_model(name, **arguments).eval()
    torch.save(source.state_dict(), "weights.pth")
    mean, std = (255 * np.float32(source.pretrained_cfg[key]) for key in ("mean", "std"))
    expected = source.forward_head(source.forward_features(normalised(mean, std)), pre_logits=True)
    found = features(dict(type="TimmBackbone", name=f"timm/{name}", weights="weights.pth"))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_mmpretrain_from_a_stock_checkpoint():
    source = MMPretrainBackbone("resnet18_8xb32_in1k").eval()
    extras = {"message_hub": {"log_scalars": {"loss": HistoryBuffer([1.0], [1])}}, "meta": {"seed": np.int64(1)}}
    torch.save({"state_dict": source.state_dict() | {"head.fc.bias": torch.ones(3)}, **extras}, "stock.pth")
    expected = source.backbone(normalised([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]))[-1].mean(dim=(2, 3))
    found = features(dict(type="MMPretrainBackbone", name="resnet18_8xb32_in1k", weights="stock.pth"))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(HierMatchError, match="does not fit"):
        features(dict(type="MMPretrainBackbone", name="resnet34_8xb32_in1k", weights="stock.pth"))


def test_weights_of_another_model_are_refused():
    torch.save(timm.create_model("test_vit").state_dict(), "weights.pth")
    with pytest.raises(HierMatchError, match=r"Is weights\.pth for this model"):
        features(dict(type="TimmBackbone", name="test_resnet", weights="weights.pth"))


def test_weights_that_arrive_cut_short_are_not_kept(server, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    torch.save({"weight": torch.ones(1000)}, path := tmp_path / "net.pth")
    whole = path.read_bytes()
    path.write_bytes(whole[:2000])
    with pytest.raises(HierMatchError, match=r"Cannot download .*not a file of weights"):
        fetch(f"{server}/net.pth")
    path.write_bytes(whole)
    assert fetch(f"{server}/net.pth").read_bytes() == whole
