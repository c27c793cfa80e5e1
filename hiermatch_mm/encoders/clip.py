"""open_clip's models, which have a text side as well as an image side."""

import json
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hiermatch_mm.encoders.encoder import Encoder, fingerprint_of
from hiermatch_mm.errors import HierMatchError, did_you_mean, require
from hiermatch_mm.files import read_json
from hiermatch_mm.images.framing import Framing
from hiermatch_mm.models.backbones.hub import model_file
from hiermatch_mm.models.backbones.weights import Unfilled

CONFIG = "open_clip_config.json"
_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_MODES = {"shortest": "crop", "squash": "stretch", "longest": "pad"}


class TextSide:
    """A whole open_clip model, which gives up its image side to an encoder and then embeds texts.

    Args:
        config: What `open_clip_config.json` holds under `model_cfg`.
        weights: A file of them. Without one they are random.
        folder: A local copy of the model's repository, to look for the tokenizer in.
    """

    def __init__(self, title: str, config: dict[str, Any], weights: Path | None, folder: Path | None) -> None:
        import open_clip

        self._title, self._config, self._folder, self.weights = title, config, folder, weights
        # Through a folder, because a config cannot be handed to open_clip, and a name would make it download.
        with tempfile.TemporaryDirectory() as empty, _quietly():
            Path(empty, CONFIG).write_text(json.dumps({"model_cfg": config}))
            try:
                with Unfilled() if weights else nullcontext():
                    self.model = open_clip.create_model(f"local-dir:{empty}", load_weights=False, pretrained_text=False)
                if weights:
                    open_clip.load_checkpoint(self.model, str(weights))
            except Exception as error:  # from the file reader, the model or a library that only it needs
                cause = " ".join(str(error).split())[:200]
                raise HierMatchError(f"Cannot load {title} from {weights or 'its config'} ({cause}).") from error
        self.model.eval().requires_grad_(False)

    def encoder(self, arguments: dict[str, Any]) -> Encoder:
        """Move the image side into an encoder, built just as a saved model will build it."""
        with Unfilled():
            encoder = Encoder(**arguments)
        encoder.get_submodule("backbone.model").load_state_dict(self.model.visual.state_dict())
        del self.model.visual
        return encoder

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self._config["text_cfg"], self.model)

    @torch.inference_mode()
    def encode(self, texts: Sequence[str], device: torch.device) -> Tensor:
        """Return `[len(texts), features]`, in the image side's space."""
        return self.model.to(device).encode_text(self._tokenise(list(texts)).to(device)).float().cpu()

    @cached_property
    def _tokenise(self) -> Callable[[list[str]], Tensor]:
        """open_clip's own way needs transformers, which breaks mmpretrain where pycocotools is installed."""
        import open_clip
        from tokenizers import Tokenizer

        text = self._config["text_cfg"]
        length, options = text.get("context_length", 77), text.get("tokenizer_kwargs") or {}
        if not text.get("hf_tokenizer_name"):
            return open_clip.SimpleTokenizer(context_length=length, **options)
        files = []
        for name in ("tokenizer.json", "tokenizer_config.json"):
            file = (self._folder and model_file(self._folder, name)) or model_file(text["hf_tokenizer_name"], name)
            require(file, f"{self._title} has no {name}. To do without class names, set model.names=False.")
            files.append(Path(str(file)))
        rules, pad = read_json(files[0]), read_json(files[1]).get("pad_token")
        special = {token["content"]: token["id"] for token in rules["added_tokens"]}
        pad = special.get(pad["content"] if isinstance(pad, dict) else pad, 0)
        cut = {"direction": "Right", "max_length": length, "strategy": "LongestFirst", "stride": 0}
        tokenizer: Any = Tokenizer.from_str(json.dumps(rules | {"truncation": cut, "padding": None}))
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from release 1.0
        clean = open_clip.tokenizer.get_clean_fn(options.get("clean", "whitespace"))
        separator = special.get("[SEP]") if options.get("strip_sep_token") else None

        def tokenise(texts: list[str]) -> Tensor:
            tokens = torch.tensor([[*tokenizer.encode(clean(line)).ids, *[pad] * length][:length] for line in texts])
            return tokens if separator is None else tokens.masked_fill(tokens == separator, 0)

        return tokenise


def built_in_clip(name: str, size: int | None, weights: Any, pretrained: Any) -> tuple[dict[str, Any], TextSide]:
    """Describe "open_clip/MODEL/TAG". The tag may be left out if the weights are given."""
    import open_clip

    _, model, tag = (*name.split("/", 2), "")[:3]
    known, tags = open_clip.list_models(), open_clip.list_pretrained_tags_by_model(model)
    require(model in known, f"open_clip has no model '{model}'. {did_you_mean(model, known)}")
    if tag or (pretrained and not weights):
        require(tag in tags, f"Name the weights too, as open_clip/{model}/TAG. {did_you_mean(tag, tags)}")
    published, config = open_clip.get_pretrained_cfg(model, tag), open_clip.get_model_config(model)
    config["quick_gelu"] = published.get("quick_gelu", config.get("quick_gelu", False))
    repository, _, file = published.get("hf_hub", "").rpartition("/")
    if pretrained and not weights:
        weights = model_file(repository, *([file] if file else _WEIGHTS)) if repository else None
        require(weights, f"The weights of {name} are not on huggingface.co. Give them as a file, with --weights.")
    return published_clip(
        name, repository, {"model_cfg": config, "preprocess_cfg": published}, size, weights, pretrained
    )


def published_clip(
    title: str, place: str | Path, config: Any, size: int | None, weights: Any, pretrained: Any
) -> tuple[dict[str, Any], TextSide]:
    """Return an encoder's arguments, and the model that has its weights, from what `CONFIG` holds."""
    import open_clip

    model = config.get("model_cfg") if isinstance(config, dict) else None
    if not isinstance(model, dict) or not {"embed_dim", "vision_cfg", "text_cfg"} <= model.keys():
        raise HierMatchError(f"The {CONFIG} of {title} does not describe a model of images and text.")
    vision, preprocessing = model["vision_cfg"], config.get("preprocess_cfg") or {}
    side = vision["image_size"] = size or vision.get("image_size", 224)
    if pretrained and not weights:
        require(weights := model_file(place, *_WEIGHTS), f"{title} has no {' or '.join(_WEIGHTS)}.")
    mode = _MODES[preprocessing.get("resize_mode") or "shortest"]
    resample = "bilinear" if preprocessing.get("interpolation") == "bilinear" else "bicubic"
    backbone = {"embed_dim": model["embed_dim"], "vision_cfg": vision, "quick_gelu": model.get("quick_gelu", False)}
    arguments = {
        "name": title,
        "backbone": {"type": "OpenClipBackbone", **backbone},
        "framing": Framing((3, *((side, side) if isinstance(side, int) else side)), mode, 1.0, resample),  # type: ignore[arg-type]
        "mean": [255 * value for value in preprocessing.get("mean") or open_clip.OPENAI_DATASET_MEAN],
        "std": [255 * value for value in preprocessing.get("std") or open_clip.OPENAI_DATASET_STD],
    }
    return arguments, TextSide(title, model, weights and Path(weights), place if isinstance(place, Path) else None)


@contextmanager
def _quietly() -> Iterator[None]:
    """open_clip warns of random weights, which are about to be replaced."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
