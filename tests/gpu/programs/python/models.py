"""A small network, and the training loop that the PyTorch workloads share."""

import torch
from torch import nn

WIDTH = 64


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(WIDTH, 256), nn.GELU(), nn.LayerNorm(256), nn.Linear(256, 1)).cuda()


def batches(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(32, WIDTH, generator=generator) for _ in range(count)]


def train(model, inputs):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    losses = []
    for batch in inputs:
        batch = batch.to("cuda", non_blocking=True)
        optimiser.zero_grad()
        loss = nn.functional.mse_loss(model(batch), batch[:, :1])
        loss.backward()
        optimiser.step()
        losses.append(loss.detach().clone())
    return torch.stack(losses).tolist()
