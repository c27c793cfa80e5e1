"""mmengine's optimizer constructor, with as few parameter groups as the settings allow."""

from typing import Any

from mmengine.optim import DefaultOptimWrapperConstructor
from torch import nn

from hiermatch_mm.errors import did_you_mean, require
from hiermatch_mm.registry import OPTIM_WRAPPER_CONSTRUCTORS


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class GroupedOptimWrapperConstructor(DefaultOptimWrapperConstructor):
    """`paramwise_cfg` makes a group per parameter, and a fused optimizer runs once per group.

    It also takes `layer_decay_rate`, by which each layer's rate is lower than the next one's.
    """

    def add_params(self, params: list[dict[str, Any]], module: nn.Module, prefix: str = "", **kwargs: Any) -> None:
        super().add_params(params, module, prefix, **kwargs)
        if prefix:
            return
        self._check_keys([name for name, _ in module.named_parameters()])
        if (decay := self.paramwise_cfg.get("layer_decay_rate")) is not None:
            require(0 < decay <= 1, f"paramwise_cfg.layer_decay_rate must be above 0 and at most 1, not {decay}.")
            names = {parameter: name for name, parameter in module.named_parameters()}
            for group in params:
                layer, layers = module.get_layer_depth(names[group["params"][0]])  # type: ignore[operator]
                group["lr"] = group.get("lr", self.base_lr) * decay ** (layers - 1 - layer)
        groups: dict[str, dict[str, Any]] = {}
        for group in params:
            settings = {key: value for key, value in group.items() if key != "params"}
            groups.setdefault(repr(sorted(settings.items())), settings | {"params": []})["params"] += group["params"]
        params[:] = groups.values()

    def _check_keys(self, names: list[str]) -> None:
        """mmengine passes over custom keys that match no parameter, and settings that it does not know."""
        known = ("lr_mult", "decay_mult", *self.optimizer_cfg)
        for key, settings in self.paramwise_cfg.get("custom_keys", {}).items():
            if not any(key in f".{name}" for name in names):
                hint = did_you_mean(key, {part for name in names for part in name.split(".")})
                require(False, f"paramwise_cfg.custom_keys: no parameter's name contains '{key}'. {hint}")
            for name in settings:
                require(name in known, f"custom_keys.{key} has no option '{name}'. {did_you_mean(name, known)}")
