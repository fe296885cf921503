# cause: launch-bound
# why: a language model of transformers makes one token at a time, from hundreds of small kernels
import torch
from common import SLOW, STEPS, timed
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

config = LlamaConfig(
    vocab_size=32000, hidden_size=2048, intermediate_size=5632, num_hidden_layers=12, num_attention_heads=16
)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).bfloat16().eval()
cache = StaticCache(config=config, max_cache_len=128)
token = torch.ones((1, 1), dtype=torch.long, device="cuda")


@torch.no_grad()
def next_token():
    logits = model(token, past_key_values=cache, use_cache=True).logits  # slow here
    token.copy_(logits.argmax(-1))


next_token()
next_token()
graph = torch.cuda.CUDAGraph()
if not SLOW:
    with torch.cuda.graph(graph):
        next_token()
text = []
for _ in timed(range(STEPS), torch.cuda.synchronize):
    next_token() if SLOW else graph.replay()
    text.append(token.item())
