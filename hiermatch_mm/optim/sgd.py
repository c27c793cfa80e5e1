"""SGD whose fused form is safe to use."""

import torch

from hiermatch_mm.registry import OPTIMIZERS


@OPTIMIZERS.register_module()
class SGD(torch.optim.SGD):
    """PyTorch's SGD, with each fused momentum starting from zero.

    The fused kernel sets up all of a group's momenta on the first step. It fails if a weight gets its
    first gradient later, and leaves them uninitialised if a gradient scaler skips that step.
    """

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"] if group["fused"] and group["momentum"] else ():
                if weight.grad is not None and self.state[weight].get("momentum_buffer") is None:
                    self.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        super().step()
