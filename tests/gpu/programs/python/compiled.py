"""torch.compile captures the forward and backward passes as graphs, and replays them."""

import torch
import torch._inductor.config
from models import batches, network, train
from outcome import finish

torch._inductor.config.compile_threads = 1
finish(train(torch.compile(network(), mode="reduce-overhead"), batches(6)))
