"""The networks and losses written plainly with autograd, for the hand-written gradients to be checked against."""

import torch
from torch import distributions
from torch.nn import functional


def leaf(network):
    return network.flat.detach().clone().requires_grad_()


def mlp(network, flat, inputs):
    *hidden, (weight, bias) = network.shape.split(flat)
    for layer_weight, layer_bias, *affine in hidden:
        inputs = inputs @ layer_weight + layer_bias
        if affine:
            inputs = functional.layer_norm(inputs, layer_bias.shape, *affine)
        inputs = getattr(torch, network.shape.activation)(inputs)
    return functional.linear(inputs, weight, bias)


def soft_value(actor, actor_flat, critics, alpha, inputs, noise):
    mean, log_std = mlp(actor, actor_flat, inputs).chunk(2, 1)
    normal = distributions.Normal(mean, log_std.clamp(-10, 2).exp())
    raw = normal.loc + normal.scale * noise
    actions = raw.tanh()
    log_density = (normal.log_prob(raw) - distributions.TanhTransform().log_abs_det_jacobian(raw, actions)).sum(1)
    first, second = (mlp(critic, critic.flat, torch.cat([inputs, actions], 1))[:, 0] for critic in critics)
    return torch.minimum(first, second) - alpha * log_density


def ppo_loss(distribution, values, batch, settings):
    actions = batch.actions[:, 0] if isinstance(distribution, distributions.Categorical) else batch.actions
    ratio = (distribution.log_prob(actions)[:, None] - batch.old_log_probabilities).exp()
    clipped = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)
    gain = torch.minimum(ratio * batch.advantages, clipped * batch.advantages).mean()
    value_loss = functional.mse_loss(values, batch.scaled_targets)
    return -gain - settings.entropy_coeff * distribution.entropy().mean() + settings.value_coeff * value_loss
