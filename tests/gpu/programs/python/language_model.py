"""A Hugging Face model with random weights generates, then trains.

usage: language_model.py [profiled]; with `profiled`, torch.profiler counts the kernels of the whole run.
"""

import contextlib
import json
import sys
import tempfile

import torch
from outcome import finish
from transformers import LlamaConfig, LlamaForCausalLM

is_profiled = sys.argv[1:] == ["profiled"]
torch.manual_seed(0)
config = LlamaConfig(vocab_size=256, hidden_size=128, intermediate_size=256, num_hidden_layers=2, num_attention_heads=2)
model = LlamaForCausalLM(config)
tokens = torch.randint(3, config.vocab_size, (4, 64))

profiler = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])
with profiler if is_profiled else contextlib.nullcontext():
    model, tokens = model.cuda().eval(), tokens.cuda()
    prompt = tokens[:2, :8]
    generated = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=6, do_sample=False, pad_token_id=0
    )
    values = generated[:, 8:].flatten().tolist()

    optimiser = torch.optim.AdamW(model.train().parameters())
    for _ in range(3):
        optimiser.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimiser.step()
        values.append(loss.item())
    torch.cuda.synchronize()

if is_profiled:
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profiler.export_chrome_trace(file.name)
        with open(file.name) as exported:
            events = json.load(exported)["traceEvents"]
    print("kernels", sum(event.get("cat") == "kernel" for event in events))
finish(values)
