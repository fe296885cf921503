# cause: host-code
# why: a JAX training loop makes each batch with NumPy while the GPU waits
import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
import numpy as np
from common import SLOW, STEPS, timed

WIDTH, ROWS = 4096, 512


def loss_of(weights, batch):
    hidden = jnp.tile(batch, (16, 1)).astype(jnp.bfloat16) + jnp.arange(16 * ROWS, dtype=jnp.bfloat16)[:, None] / 8192
    for weight in weights:
        hidden = jnp.tanh(hidden @ weight)
    return jnp.mean(jnp.square(hidden.astype(jnp.float32)))


@jax.jit
def step(weights, batch):
    slopes = jax.grad(loss_of)(weights, batch)
    return [weight - 0.01 * slope for weight, slope in zip(weights, slopes, strict=True)]


def make_batch():
    return random.standard_normal((ROWS, WIDTH), dtype=np.float32).clip(-3, 3)


def wait_for_gpu():
    jax.block_until_ready(weights)


random = np.random.default_rng(0)
weights = [jax.random.normal(jax.random.key(layer), (WIDTH, WIDTH), jnp.bfloat16) / 64 for layer in range(8)]
batch = make_batch()
weights = jax.block_until_ready(step(weights, batch))
for _ in timed(range(STEPS), wait_for_gpu):
    if SLOW:
        batch = make_batch()  # slow here
    weights = step(weights, batch)
