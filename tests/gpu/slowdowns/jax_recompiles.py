# cause: compilation
# why: a jitted function gets the step's number as a static argument
import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
from common import SLOW, STEPS, timed


def update(state, number):
    return jax.lax.fori_loop(0, 20, lambda _, state: jnp.sin(state) + 1 / (number + 1), state)


def wait_for_gpu():
    state.block_until_ready()


update = jax.jit(update, static_argnums=[1] if SLOW else [])
state = update(jnp.ones((8192, 16384)), 1000)
for number in timed(range(STEPS // 3), wait_for_gpu):
    state = update(state, number)  # slow here
