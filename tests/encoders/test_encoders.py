"""Each encoder gives its own library's features, and only new content is embedded."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import open_clip
import pytest
import timm
import torch
from PIL import Image

from hiermatch_mm.cache import cache_folder
from hiermatch_mm.encoders import embedder, precision
from hiermatch_mm.encoders.embedder import Embedder
from hiermatch_mm.encoders.names import prompts
from hiermatch_mm.encoders.published import EncoderSettings, load_encoder
from hiermatch_mm.errors import HierMatchError, Notice
from hiermatch_mm.images.framing import Framing
from hiermatch_mm.structures import Description, Hierarchy
from tests.support.encoders import write_clip
from tests.support.photos import photo

CPU = torch.device("cpu")


def pictures(count=3):
    rng = np.random.default_rng(0)
    for number in range(count):
        size = ((90, 50), (41, 77))[number % 2]
        Image.fromarray(rng.integers(256, size=(5, 5, 3), dtype=np.uint8)).resize(size).save(f"{number}.png")
    return [f"{number}.png" for number in range(count)]


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_a_timm_repository_gives_timms_features(mode):
    own = dict(crop_mode=mode, crop_pct=0.8, input_size=(3, 32, 32), mean=(0.1, 0.2, 0.9), interpolation="bilinear")
    model = timm.create_model("test_efficientnet", num_classes=7, pretrained_cfg_overlay=own).eval()
    timm.models._hub.save_for_hf(model, "repository", safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    inputs = torch.stack([transform(Image.open(path)) for path in pictures()])
    encoder, text = load_encoder(EncoderSettings("repository"))
    pixels = torch.tensor(np.stack([encoder.framing.apply(Image.open(path)) for path in pictures()]))
    assert text is None and ((pixels - encoder.mean) / encoder.std - inputs).abs().mean() < (
        0.1 if mode == "border" else 0.005
    )
    expected = model.forward_head(model.forward_features((pixels - encoder.mean) / encoder.std), pre_logits=True)
    torch.testing.assert_close(Embedder([encoder], CPU, amp=False).embed(pictures()), expected.detach())


@pytest.mark.parametrize("mode", ["shortest", "squash", "longest"])
def test_an_open_clip_repository_gives_open_clips_features(mode, monkeypatch):
    folder = write_clip(resize_mode=mode, mean=[0.2, 0.5, 0.7])
    monkeypatch.setattr("socket.socket", None)
    model, _, transform = open_clip.create_model_and_transforms(f"local-dir:{folder}")
    encoder, text = load_encoder(EncoderSettings(folder))
    with torch.no_grad():
        images = model.eval().encode_image(torch.stack([transform(Image.open(path)) for path in pictures()]))
        words = model.encode_text(open_clip.tokenize(["A Lynx"], 16))
    assert torch.cosine_similarity(Embedder([encoder], CPU).embed(pictures()), images).min() > 0.995
    torch.testing.assert_close(text.encode(["A Lynx"], CPU), words)


def test_a_hub_tokenizer_is_cut_and_padded():
    folder = write_clip(text={"vocab_size": 9, "context_length": 4})
    config = json.loads(Path(folder, "open_clip_config.json").read_text())
    config["model_cfg"]["text_cfg"] |= {"hf_tokenizer_name": "x/y", "tokenizer_kwargs": {"clean": "canonicalize"}}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    rules = {
        "version": "1.0",
        "added_tokens": [{"id": 3, "content": "<pad>", "special": True, **flags}],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": {"?": 0, "a": 1, "lynx": 2, "<pad>": 3}, "unk_token": "?"},
    }
    files = {"open_clip_config": config, "tokenizer": rules, "tokenizer_config": {"pad_token": "<pad>"}}
    for name, content in files.items():
        Path(folder, f"{name}.json").write_text(json.dumps(content))
    tokens = load_encoder(EncoderSettings(folder))[1]._tokenise(["A Lynx!", "lynx a a a a a"])
    assert tokens.tolist() == [[1, 2, 3, 3], [2, 1, 1, 1]]


def test_a_download_is_announced_with_its_size_before_it_starts(monkeypatch, capsys):
    folder, said = write_clip(), []

    def metadata(url):
        if not Path(folder, Path(url).name).exists():
            raise huggingface_hub.errors.EntryNotFoundError("no")
        return SimpleNamespace(size=605_000_000 if url.endswith(".bin") else 500)

    def download(repository, name, revision):
        metadata(name)
        said.append(capsys.readouterr().err)
        return f"{folder}/{name}"

    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", metadata)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert load_encoder(EncoderSettings("hf-hub:some/clip"))[0].name == "some/clip"
    assert said[0] == "" and "605 MB" in said[1]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("open_clip/ViT-B-33/openai", "Did you mean 'ViT-B-32'"),
        ("open_clip/ViT-B-32/opnai", "Did you mean 'openai'"),
        ("timm/resnet18.a1_in2k", "Did you mean 'resnet18.a1_in1k'"),
        (".", "not a timm or open_clip model"),
    ],
)
def test_a_wrong_name_gets_a_message(name, message):
    with pytest.raises(HierMatchError, match=message):
        load_encoder(EncoderSettings(name))


def test_only_new_content_is_embedded(monkeypatch):
    paths, decoded, real = (
        [str(photo(f"a/{number}.png", seed=number)) for number in range(300)],
        [],
        embedder.read_picture,
    )
    monkeypatch.setattr(embedder, "read_picture", lambda path, framing: decoded.append(path) or real(path, framing))

    def embed(paths, size=16):
        decoded.clear()
        return Embedder([load_encoder(EncoderSettings("test_resnet", None, False, size))[0]], CPU).embed(paths)

    with pytest.raises(HierMatchError, match=r"gone\.png: the file is missing"):
        embed([*paths, "gone.png"])
    first = embed(paths)
    assert not decoded  # all that could be read was kept
    shutil.move("a", "b")
    paths = [path.replace("a", "b") for path in paths]
    assert torch.equal(embed(paths[::-1]), first.flip(0)) and not decoded
    photo(paths[0], (0, 0, 0))
    assert not torch.equal(embed(paths)[0], first[0]) and decoded == paths[:1]
    for shard in cache_folder().rglob("*.npy"):
        shard.write_bytes(shard.read_bytes()[:-9])
    embed(paths[:5])
    assert len(decoded) == 5
    embed(paths[:5], size=24)
    assert len(decoded) == 5


def test_a_cache_that_cannot_be_written_costs_only_time(monkeypatch):
    monkeypatch.setenv("HIERMATCH_CACHE", pictures()[0])
    with pytest.warns(Notice, match="computed again"):
        assert (
            len(Embedder([load_encoder(EncoderSettings("test_resnet", None, False, 16))[0]], CPU).embed(pictures()))
            == 3
        )


def test_16_bits_are_kept_only_if_the_features_are():
    encoder = load_encoder(EncoderSettings("vit_tiny_patch16_224", pretrained=False, image_size=32))[0]
    images = torch.randint(256, (5, 3, 32, 32), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    exact, fast = encoder(images), precision.CheckedPrecision(encoder, torch.bfloat16)
    assert torch.cosine_similarity(fast(images), exact).min() > 0.999 and not torch.equal(fast(images), exact)
    assert torch.equal(encoder(images), exact)

    encoder.backbone.model.blocks[0].mlp.fc2.bias += 3000  # rounding now swallows the signal
    fragile = precision.CheckedPrecision(encoder, torch.bfloat16)
    torch.testing.assert_close(fragile(images), encoder(images))


def test_cropping_a_panorama_resizes_only_its_centre():
    values = np.zeros((2, 60_000), dtype=np.uint8)
    values[:, 29_990:30_010] = 255
    assert Framing((1, 512, 512), "crop").apply(Image.fromarray(values)).min() == 255


def test_prompts():
    tree = Hierarchy.from_paths(["kind", "product"], [["Juice", "Apple-Juice"], ["Blank"], ["Felidae", "leo"]])
    assert prompts(tree, {2: Description("lion", "It has a mane")}) == [
        ("a photo of Apple Juice Juice", "a photo of Apple Juice, a kind of Juice", "Apple Juice"),
        ("a photo of Blank", "a photo of Blank", "Blank"),
        ("a photo of lion Felidae", "a photo of lion, a kind of Felidae", "lion. It has a mane"),
    ]
