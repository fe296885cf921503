# cause: host-code
# why: every tenth step sorts a long history, so most steps are quick and a few are slow
import torch
from common import SLOW, STEPS, compute_for, make_trainer, timed

train = make_trainer()
for step in timed(range(STEPS), torch.cuda.synchronize):
    train().item()
    if SLOW and step % 10 == 5:
        compute_for(120)  # slow here
