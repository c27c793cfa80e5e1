"""Faults that show on other machines and networks, with those mocked."""

import os
import shutil
import sys
from pathlib import Path

import huggingface_hub
import pytest
import timm
import torch
from mmengine.config import Config
from mmengine.model import convert_sync_batchnorm

from hiermatch_mm import devices
from hiermatch_mm.config import load_config
from hiermatch_mm.encoders.embedder import Embedder
from hiermatch_mm.encoders.published import EncoderSettings, load_encoder
from hiermatch_mm.engine import distributed
from hiermatch_mm.engine.device import sync_batch_norm
from hiermatch_mm.errors import HierMatchError, Notice
from hiermatch_mm.models import classifier
from hiermatch_mm.models.backbones.hub import PINNED, model_file, revision_of
from tests.support.photos import photo
from tests.support.runs import assert_same_state, toy_config, toy_file


def test_sync_bn_keeps_the_activations_in_timms_layers():
    model, cfg = timm.create_model("test_efficientnet").eval(), Config({"sync_bn": "torch"})
    inputs = torch.randn(2, 3, 32, 32)
    expected = model(inputs)
    with sync_batch_norm(model, cfg):
        assert cfg.sync_bn is None
    assert cfg.sync_bn == "torch" and isinstance(model.bn1, torch.nn.SyncBatchNorm)
    assert torch.equal(model.eval()(inputs), expected)
    assert not torch.equal(convert_sync_batchnorm(model).eval()(inputs), expected)


@pytest.mark.parametrize(("build", "cause"), [(None, "for CPUs only"), ("13.0", "too old for its CUDA 13.0")])
def test_a_card_that_pytorch_cannot_see_is_named(build, cause, monkeypatch):
    for name, value in dict(RANK="0", LOCAL_RANK="0", WORLD_SIZE="8", MASTER_ADDR="127.0.0.1", MASTER_PORT="1").items():
        monkeypatch.setenv(name, value)
    for name in ("HIERMATCH_DEVICE", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(shutil, "which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    with pytest.raises(HierMatchError, match=f"{cause}.*add --device cpu"):
        distributed.start(toy_config({"launcher": "pytorch"}))
    with pytest.warns(Notice, match=cause):
        assert devices.choose_device().type == "cpu"


def test_a_cpu_run_may_have_more_processes_than_gpus_and_be_deterministic(run, monkeypatch):
    from mmengine.logging import logger

    monkeypatch.setattr(os, "environ", dict(os.environ, LOCAL_RANK="3"))
    monkeypatch.setattr(logger, "_get_device_id", lambda: [0][int(os.environ.get("LOCAL_RANK", 0))])  # one GPU
    assert run(options={"train_cfg.max_iters": 1})["iter"] == 1 and os.environ["LOCAL_RANK"] == "3"
    distributed.start(toy_config({"randomness.deterministic": True}))
    assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"


def test_amp_is_float32_where_bfloat16_would_be_emulated(run, monkeypatch):
    monkeypatch.setattr(classifier, "has_bfloat16", lambda kind: False)
    run("plain", validate=False), run("amp", {"model.amp": True}, validate=False)
    assert_same_state("plain/iter_12.pth", "amp/iter_12.pth")


@pytest.mark.parametrize("room", [0, 3])
def test_embedding_takes_smaller_batches_when_memory_runs_out(room):
    def refuse(_, inputs):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")

    encoder = load_encoder(EncoderSettings("test_resnet", pretrained=False, image_size=32))[0]
    photos = [photo(f"{seed}.png", seed=seed) for seed in range(10)]
    embedder = Embedder([encoder], torch.device("cpu"), amp=False)
    expected = next(embedder.stream(photos)).features
    encoder.register_forward_pre_hook(refuse)
    if room:
        torch.testing.assert_close(next(embedder.stream(photos)).features, expected)
    else:
        with pytest.raises(HierMatchError, match="too little memory to embed one image"):
            embedder.embed(photos)


def test_the_hub_is_asked_for_a_pinned_commit_despite_a_busy_probe_or_anothers_cache(monkeypatch):
    def busy(url):
        raise OSError("429 Too Many Requests")

    def download(source, name, revision):
        if not is_online:
            raise huggingface_hub.errors.LocalEntryNotFoundError("offline")
        return f"hub/snapshots/{revision}/{name}"

    source, names, is_online = "timm/ViT-B-16-SigLIP2", ("open_clip_config.json", "config.json"), True
    cached = {"config.json": "config.json"}
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda _, name, revision: cached.get(name))
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", busy)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    found = model_file(source, *names, any_will_do=False)
    assert found.name == names[0] and revision_of(found) == PINNED[source]
    is_online = False
    assert model_file(source, *names, any_will_do=False) == Path("config.json")
    with pytest.raises(HierMatchError, match="Cannot download"):
        model_file(source, "model.safetensors")


@pytest.mark.parametrize(
    ("base", "working"),
    [
        ("hiermatch_mm::demo/fashion_mnist.py", "{{$HIERMATCH_CONFIGS:}}/demo/fashion_mnist.py"),
        ("mmpretrain::_base_/schedules/cifar10_bs128.py", "{{$MMPRETRAIN_CONFIGS:}}/_base_/schedules/cifar10_bs128.py"),
    ],
)
def test_a_base_in_a_package_gets_the_form_that_works(base, working, monkeypatch):
    monkeypatch.setitem(sys.modules, "pkg_resources", None)
    Path("mine.py").write_text(f"_base_ = {base!r}")
    with pytest.raises(HierMatchError) as error:
        load_config("mine.py")
    assert f'Write "{working}" instead' in str(error.value)
    Path("mine.py").write_text(f'_base_ = "{working}"')
    assert "optim_wrapper" in Config.fromfile("mine.py")


def test_another_type_of_part_without_delete_gets_the_remedy():
    with pytest.raises(HierMatchError, match=r"add _delete_=True to model.backbone"):
        load_config(toy_file("mine.py", model=dict(backbone=dict(type="WideResNet"))))
