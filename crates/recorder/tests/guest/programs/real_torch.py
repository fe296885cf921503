import os

import hooked

if "CUDA_FIRST" in os.environ:
    hooked.start()
import torch  # noqa: E402


def compiled_graphs():
    graphs = []

    def backend(graph, _):
        graphs.append(graph.code)
        return graph

    torch.compiler.reset()
    torch.compile(torch.nn.Sequential(torch.nn.Linear(3, 3)), backend=backend, fullgraph=True)(samples)
    return graphs


model = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.ReLU())
encoder = torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval()
samples = torch.ones(2, 3)
optimizer = torch.optim.SGD(model.parameters())
loader = torch.utils.data.DataLoader(samples, batch_size=2)
graphs = compiled_graphs()
hooked.start()

with torch.profiler.record_function("step"):
    batch = next(iter(loader))
    loss = model(batch).sum()
    loss.backward()
    optimizer.step()
    torch.empty(1, 2, 3, 4, 5, 6).neg()

with torch.profiler.record_function("fast path"), torch.no_grad():
    encoder(torch.ones(1, 2, 4))

with torch.profiler.record_function("compiled"):
    assert compiled_graphs() == graphs
