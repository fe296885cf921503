import gc
import os
import pickle
import sys
import traceback

import hooked

sys.path.append(os.path.join(os.path.dirname(__file__), "../stand_ins/python"))
from torch.nn.modules.module import Module  # noqa: E402


class Net(Module):
    pass


def frames():
    try:
        Module()(lambda: 1 / 0)
    except ZeroDivisionError as error:
        return [frame.name for frame in traceback.extract_tb(error.__traceback__)]


shared = Module()
net = Net(body=Module(first=shared, absent=None), again=shared)
body = net._modules["body"]
# Often enough for the interpreter to specialise the calls.
for _ in range(100):
    before = frames(), pickle.dumps(net), Module.__call__
hooked.start()
body()
assert net(lambda: body(lambda: shared(lambda: 7))) == 7
assert (frames(), pickle.dumps(net), Module.__call__) == before

# A temporary whole renames nothing, and a second model is told from the first.
Module(part=body)(body)
Net()()
net = body = shared = None
Net(other=(other := Module()))(other)

import triton.runtime.autotuner  # noqa: E402, F401
from cupy.cuda.compiler import _compile_module_with_cache  # noqa: E402
from triton.compiler.compiler import compile  # noqa: E402

for _ in range(2):
    _compile_module_with_cache("cached", other)
compile("kernel")
gc.collect(1)

if os.fork() == 0:
    gc.collect()
    os._exit(other(lambda: 3))
assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
