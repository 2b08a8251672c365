"""Networks and an ambiguity set as a user would write them, in a module that is not installed."""

import torch
from torch import nn

from gdr_rllib import AmbiguitySet


class Encoder(nn.Module):
    """With state beside its weights, and random numbers of its own."""

    def __init__(self, observation_space):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(observation_space["x"].shape[0], 8), nn.BatchNorm1d(8), nn.Dropout(0.1), nn.Tanh()
        )

    def forward(self, observation):
        return torch.cat([self.layers(observation["x"]), observation["extra"][0]], 1)


class Branching(nn.Module):
    """What a trace bakes in."""

    def __init__(self, observation_space):
        super().__init__()

    def forward(self, observation):
        return observation * float(observation.sum())


class Nowhere(AmbiguitySet):
    def lowest_corner(self, gradient):
        return self.center
