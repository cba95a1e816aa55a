"""Three ways to write a topology episode's learning in PyTorch, with no radio and no observations.

Each is handed the environment's initial models, minibatches and mixing weights for free, and returns
the final loss, so the benchmark can check that all did the same arithmetic.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.func import functional_call, grad, stack_module_state, vmap
from torch.nn.functional import cross_entropy


@dataclass
class Episode:
    widths: tuple[int, ...]
    learning_rate: float
    x: torch.Tensor
    y: torch.Tensor
    test: torch.Tensor
    parameters: torch.Tensor
    """(M, parameters)"""
    batches: torch.Tensor
    """(T, M, batch)"""
    weights: torch.Tensor
    """(T, M, M)"""

    def modules(self):
        modules = []
        for row in self.parameters:
            layers = [part for sizes in pairwise(self.widths) for part in (nn.Linear(*sizes), nn.ReLU())]
            modules.append(nn.Sequential(*layers[:-1]))
            nn.utils.vector_to_parameters(row.clone(), modules[-1].parameters())
        return modules


def plain_loop(episode):
    """A module and an optimiser for each device; cloned parameters, mixed in place along each link."""
    modules = episode.modules()
    optimisers = [torch.optim.SGD(module.parameters(), lr=episode.learning_rate) for module in modules]
    parameters = [list(module.parameters()) for module in modules]
    for batches, weights in zip(episode.batches, episode.weights.tolist(), strict=True):
        for module, optimiser, batch in zip(modules, optimisers, batches, strict=True):
            optimiser.zero_grad()
            cross_entropy(module(episode.x[batch]), episode.y[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            before = [[part.clone() for part in parts] for parts in parameters]
            for device, shares in enumerate(weights):
                for part in parameters[device]:
                    part.mul_(shares[device])
                for other, share in enumerate(shares):
                    if share and other != device:
                        for part, received in zip(parameters[device], before[other], strict=True):
                            part.add_(received, alpha=share)
    with torch.no_grad():
        x, y = episode.x[episode.test], episode.y[episode.test]
        return float(np.mean([cross_entropy(module(x), y) for module in modules]))


def vmapped(episode):
    """`torch.func.vmap` over stacked parameters."""
    modules = episode.modules()
    stacked = {name: part.detach() for name, part in stack_module_state(modules)[0].items()}

    def loss(parameters, x, y):
        return cross_entropy(functional_call(modules[0], parameters, x), y)

    gradients = vmap(grad(loss))
    for batches, weights in zip(episode.batches, episode.weights, strict=True):
        for name, gradient in gradients(stacked, episode.x[batches], episode.y[batches]).items():
            stacked[name] = torch.tensordot(
                weights, stacked[name].add_(gradient, alpha=-episode.learning_rate), 1
            )
    return (
        vmap(loss, (0, None, None))(stacked, episode.x[episode.test], episode.y[episode.test]).mean().item()
    )


@torch.inference_mode()
def by_hand(episode):
    """Batched products with the gradients written out, updated in place and mixed into a second buffer."""
    size, layers, start = len(episode.parameters), [], 0
    for fan_in, fan_out in pairwise(episode.widths):
        weight = episode.parameters[:, start : start + fan_in * fan_out].reshape(size, fan_out, fan_in)
        start += (fan_in + 1) * fan_out
        layers += [
            weight.transpose(1, 2).contiguous(),
            episode.parameters[:, None, start - fan_out : start].clone(),
        ]
    spare = [torch.empty_like(part) for part in layers]
    one_hot = torch.eye(episode.widths[-1])[episode.y]

    def forward(x):
        inputs = [x]
        for level in range(0, len(layers) - 2, 2):
            inputs.append(torch.baddbmm(layers[level + 1], inputs[-1], layers[level]).relu_())
        return inputs, torch.baddbmm(layers[-1], inputs[-1], layers[-2])

    for batches, weights in zip(episode.batches, episode.weights, strict=True):
        inputs, logits = forward(episode.x.index_select(0, batches.view(-1)).view(*batches.shape, -1))
        error = logits.softmax(2).sub_(one_hot[batches]).mul_(-episode.learning_rate / batches.shape[1])
        for level in reversed(range(len(inputs))):
            weight, bias = layers[2 * level : 2 * level + 2]
            below = torch.bmm(error, weight.transpose(1, 2)).mul_(inputs[level] > 0) if level else None
            weight.baddbmm_(inputs[level].transpose(1, 2), error)
            bias.add_(error.sum(1, keepdim=True))
            error = below
        for part, mixed in zip(layers, spare, strict=True):
            torch.mm(weights, part.view(size, -1), out=mixed.view(size, -1))
        layers, spare = spare, layers
    logits = forward(episode.x[episode.test].expand(size, -1, -1))[1]
    return cross_entropy(logits.flatten(0, 1), episode.y[episode.test].repeat(size)).item()
