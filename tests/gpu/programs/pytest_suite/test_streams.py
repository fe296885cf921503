"""Under `pytest --streamscope` only `test_racy` fails, although it passes without."""

import pytest
import streamscope
import torch


@pytest.fixture(scope="module")
def side():
    return torch.cuda.Stream()


def double_on(side, waits):
    values = torch.full((1 << 16,), 3.0, device="cuda")
    if waits:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        return values, values * 2  # the race


def test_ordered(side):
    _values, doubled = double_on(side, waits=True)
    side.synchronize()
    assert doubled.sum().item() == 6 << 16


def test_racy(side):
    # It leaves its work running, and its blocks to the next test.
    assert double_on(side, waits=False)[1].shape == (1 << 16,)


@pytest.mark.parametrize("size", [1 << 16, 1 << 10])
def test_after_it(size):
    assert torch.ones(size, device="cuda").sum().item() == size


@pytest.mark.no_streamscope
def test_exempt(side):
    double_on(side, waits=False)


def test_training():
    model = torch.nn.Linear(64, 64).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in streamscope.steps(torch.randn(4, 8, 64).pin_memory()):
        model(batch.cuda(non_blocking=True)).square().mean().backward()
        optimizer.step()
    assert model.weight.isfinite().all()


def test_without_cuda():
    assert torch.ones(2).sum() == 2
