# case: torch_shared_tensor_overwritten
# expect: race
# why: A worker says that it is done with a shared tensor once its kernel is queued, and the parent refills the tensor.
import sys

import torch
import torch.multiprocessing as mp


def work(tensors, replies, bug):
    weights = tensors.get()
    out = weights * 2
    torch.cuda.synchronize()
    torch.mul(weights, 2, out=out)
    if not bug:
        torch.cuda.synchronize()
    replies.put("done")
    tensors.get()
    replies.put(bool((out.cpu() == 42).all()))


if __name__ == "__main__":
    context = mp.get_context("fork")
    tensors, replies = context.Queue(), context.Queue()
    worker = context.Process(target=work, args=(tensors, replies, sys.argv[1] == "bug"))
    worker.start()  # before the first CUDA call
    weights = torch.full((1 << 14,), 21.0, device="cuda")
    tensors.put(weights)
    replies.get()
    weights.fill_(0)
    tensors.put(None)
    print("result: ok" if replies.get() else "result: wrong")
    worker.join()
    torch.cuda.synchronize()
