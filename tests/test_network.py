import copy
import pickle

import numpy as np
import pytest
import reference
import torch
from hypothesis import given
from hypothesis import strategies as st

from gdr_rllib.networks.frozen_network import MlpShape
from gdr_rllib.networks.network import Mlp, standardization
from gdr_rllib.networks.optimizer import Adam


def gradients(shape, rows, seed, dtype=torch.float32):
    """Ours and autograd's: outputs, weight gradient and input gradient."""
    generator = torch.Generator().manual_seed(seed)
    network = Mlp(shape, generator)
    network.flat += 0.02 * torch.randn(len(network.flat), generator=generator)
    network.compute_in(dtype)
    inputs, upstream = (torch.randn(rows, width, generator=generator) for width in (shape.inputs, shape.outputs))
    outputs, tape = network.record(inputs)
    network.backward(tape, upstream)
    ours = outputs, network.gradient, network.input_gradient(tape, upstream, slice(1, None))

    flat, leaf = reference.leaf(network), inputs.clone().requires_grad_()
    expected = reference.mlp(network, flat, leaf)
    expected.backward(upstream)
    frozen = network.frozen(torch.zeros(shape.inputs), torch.ones(shape.inputs))
    np.testing.assert_allclose(frozen(inputs.numpy()), expected.detach(), atol=1e-4)
    return zip(ours, (expected.detach(), flat.grad, leaf.grad[:, 1:]), strict=True)


@given(
    st.lists(st.integers(4, 24), min_size=1, max_size=3),
    st.sampled_from(["relu", "tanh"]),
    st.booleans(),
    st.integers(0, 99),
)
def test_gradients_equal_autograds(hidden, activation, layer_norm, seed):
    for ours, expected in gradients(MlpShape(5, tuple(hidden), 3, activation, layer_norm), 7, seed):
        torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.bfloat16, 0.08)])
@pytest.mark.parametrize("layer_norm", [False, True])
def test_the_large_product_paths_agree_too(dtype, tolerance, layer_norm):
    for ours, expected in gradients(MlpShape(29, (256, 256), 12, "relu", layer_norm), 512, 0, dtype):
        assert ours.dtype is torch.float32
        assert (ours - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda network: pickle.loads(pickle.dumps(network))])
def test_a_copy_computes_with_its_own_flat_weights(duplicate):
    original = Mlp(MlpShape(2, (4,), 1), torch.Generator())
    other = duplicate(original)
    other.flat.zero_()
    assert other(torch.ones(1, 2)) == 0 != original(torch.ones(1, 2))


def test_adam_equals_torchs_with_clipping():
    generator = torch.Generator().manual_seed(0)
    ours, gradient = torch.randn(50, generator=generator), torch.zeros(50)
    theirs = ours.clone().requires_grad_()
    optimizer, stock = Adam([ours], [gradient], max_norm=2.0), torch.optim.Adam([theirs], lr=0.01)
    optimizer.rate.fill_(0.01)
    for step in range(10):
        theirs.grad = gradient.copy_(0.1 * step * torch.randn(50, generator=generator)).clone()
        torch.nn.utils.clip_grad_norm_(theirs, 2.0)
        optimizer.step()
        stock.step()
    torch.testing.assert_close(ours, theirs.detach())


def test_standardisation_tames_rare_spikes_and_leaves_constants_unscaled():
    samples = torch.zeros(10_000, 3)
    samples[0, 0], samples[:, 1], samples[:, 2] = 1, 7, torch.arange(10_000) % 2 * 4
    mean, scale = standardization(samples)
    torch.testing.assert_close(mean, torch.tensor([1e-4, 7, 2]))
    torch.testing.assert_close(scale, torch.tensor([0.2, 1, 2]), atol=1e-3, rtol=0)
