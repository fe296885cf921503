"""Workers forked after CUDA started, and a thread that pins their batches."""

import torch
from models import batches, network, train
from outcome import finish

if __name__ == "__main__":
    model = network()
    loader = torch.utils.data.DataLoader(torch.cat(batches(12)), batch_size=32, num_workers=2, pin_memory=True)
    finish(train(model, loader) + train(model, loader))
