"""The optimiser of the warm start."""

import torch


class Muon(torch.optim.Optimizer):
    """Learns chains where Adam stalls. torch's own Muon computes in bfloat16, which is slow on most CPUs."""

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.1)
            update = weight.grad.lerp(momentum, 0.9)
            tall = weight.shape[0] > weight.shape[1]
            update = (update.T if tall else update) / (update.norm() + 1e-7)
            # Orthogonalise the update by Newton-Schulz iteration, with the coefficients that torch uses.
            for _ in range(5):
                gram = update @ update.T
                update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
            weight.sub_(update.T if tall else update, alpha=group["lr"] * 0.2 * max(weight.shape) ** 0.5)
