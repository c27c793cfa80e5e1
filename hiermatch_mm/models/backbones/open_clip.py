"""The image side of an open_clip model."""

from typing import Any

from torch import Tensor, nn

from hiermatch_mm.registry import MODELS

_NO_TEXT = {"layers": 1, "width": 8, "heads": 1, "vocab_size": 2, "context_length": 2}


@MODELS.register_module()
class OpenClipBackbone(nn.Module):
    """Takes the arguments of these names in the model's config. It reads no weights."""

    def __init__(self, embed_dim: int, vision_cfg: dict[str, Any], quick_gelu: bool = False) -> None:
        import open_clip

        super().__init__()
        vision_cfg = {**vision_cfg, "timm_model_pretrained": False}
        self.model = open_clip.CLIP(embed_dim, vision_cfg, dict(_NO_TEXT), quick_gelu).visual

    def forward(self, images: Tensor) -> Tensor:
        outputs = self.model(images)
        return outputs[0] if isinstance(outputs, tuple) else outputs  # CoCa's tokens come second

    def forward_intermediates(self, images: Tensor, blocks: list[int]) -> tuple[Tensor, list[Tensor]]:
        """Return the output, and those blocks' feature maps."""
        found = self.model.forward_intermediates(images, indices=blocks)
        return found["image_features"], found["image_intermediates"]
