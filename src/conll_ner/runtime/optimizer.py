"""AdamW as a thinc optimizer that updates torch modules with torch's fused kernel.

It is part of the runtime because a pipeline's config names it, for `nlp.resume_training`.
"""

from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from thinc.api import Optimizer

if TYPE_CHECKING:
    import torch

    from .networks.network import Network


@runtime_checkable
class NetworkOptimizer(Protocol):
    """An optimizer that updates a whole module in one call, from any copy of the runtime."""

    def step_network(self, key: int, network: "Network") -> None:
        """Apply and clear the gradients of `network`, which belongs to the shim with ID `key`."""


class AdamW(Optimizer):
    """The learning rate is `encoder_rate` for pretrained weights, and `head_rate` for new ones.

    thinc's own optimizer has one rate for all, clips each tensor alone and is several times slower.
    """

    def __init__(
        self,
        encoder_rate: float,
        head_rate: float,
        weight_decay: float,
        grad_clip: float,
        warmup: float,
        total_steps: int,
    ) -> None:
        super().__init__(head_rate, L2=weight_decay, grad_clip=grad_clip, use_averages=False)
        self._encoder_rate, self._head_rate = encoder_rate, head_rate
        self._warmup, self.total_steps = warmup, total_steps
        self.torch_optimizers: dict[int, torch.optim.AdamW] = {}
        self.set_step(0)

    def set_step(self, step: int) -> None:
        """Set the learning rates to those of the zero-based `step`."""
        self._step = step
        self._factor = get_rate_factor(step, self.total_steps, self._warmup)
        self.learn_rate = self._head_rate * self._factor

    def step_schedules(self) -> None:
        """Advance the learning rates by one step."""
        self.set_step(self._step + 1)

    def __call__(self, key: Any, weights: Any, gradient: Any, *, lr_scale: float = 1.0) -> Any:
        """Update one tensor. A dotted name in `key` marks another library's transformer weight."""
        if "." in key[1]:
            lr_scale *= self._encoder_rate / self._head_rate
        return super().__call__(key, weights, gradient, lr_scale=lr_scale)

    def step_network(self, key: int, network: "Network") -> None:
        """Apply and clear the gradients of `network`, which belongs to the shim with ID `key`."""
        import torch

        optimizer = self.get_torch_optimizer(key, network)
        for group in optimizer.param_groups:
            group["lr"] = group["peak_rate"] * self._factor
        if self.grad_clip:
            torch.nn.utils.clip_grad_norm_(network.parameters(), self.grad_clip)
        optimizer.step()
        optimizer.zero_grad()

    def get_torch_optimizer(self, key: int, network: "Network") -> "torch.optim.AdamW":
        """Return the optimizer of `network`, which is created on the first call with `key`."""
        import torch

        if key not in self.torch_optimizers:
            groups: dict[tuple[float, float], list[tuple[str, torch.Tensor]]] = {}
            for name, weight in network.named_parameters():
                rate = self._encoder_rate if name.startswith("transformer.") else self._head_rate
                decay = self.L2 if weight.ndim > 1 else 0.0  # none on biases and norms
                groups.setdefault((rate, decay), []).append((name, weight))
            self.torch_optimizers[key] = torch.optim.AdamW(
                [
                    {"params": weights, "peak_rate": rate, "weight_decay": decay}
                    for (rate, decay), weights in groups.items()
                ],
                fused=True,
            )
        return self.torch_optimizers[key]


def build_optimizer(
    encoder_rate: float = 5e-5,
    head_rate: float = 1e-3,
    weight_decay: float = 0.01,
    grad_clip: float = 1.0,
    warmup: float = 0.1,
    total_steps: int = 0,
) -> AdamW:
    """Return an `AdamW`. If `total_steps` is 0, the learning rates are constant."""
    return AdamW(encoder_rate, head_rate, weight_decay, grad_clip, warmup, total_steps)


def get_rate_factor(step: int, total_steps: int, warmup: float) -> float:
    """Return the factor at `step`: a linear rise over the `warmup` fraction, then a decay to 0."""
    if not total_steps:
        return 1.0
    warmup_steps = max(1, round(warmup * total_steps))
    decay = (total_steps - step) / max(1, total_steps - warmup_steps)
    return max(0.0, min((step + 1) / warmup_steps, decay))
