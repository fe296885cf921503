# cause: hidden-sync
# why: a JAX loop reads its loss back before the host's share of the step, so the two never overlap
import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
from common import SLOW, STEPS, compute_for, timed


@jax.jit
def step(state):
    for _ in range(8):
        state = jnp.tanh(state @ state)
    return state, state.astype(jnp.float32).mean()


def wait_for_gpu():
    state.block_until_ready()


state, loss = step(jax.random.normal(jax.random.key(0), (8192, 8192), jnp.bfloat16))
losses = []
for _ in timed(range(STEPS), wait_for_gpu):
    state, loss = step(state)
    losses.append(float(loss) if SLOW else loss)  # slow here
    compute_for(10)
