"""Gradient descent under jax.jit, fed from the host."""

import jax
import jax.numpy as jnp
import numpy as np
from outcome import finish


def loss_of(weights, batch):
    return jnp.mean((jnp.tanh(batch @ weights[0]) @ weights[1] - batch[:, :1]) ** 2)


@jax.jit
def step(weights, batch):
    loss, slopes = jax.value_and_grad(loss_of)(weights, batch)
    return loss, [weight - 0.01 * slope for weight, slope in zip(weights, slopes, strict=True)]


assert jax.default_backend() == "gpu"
random = np.random.default_rng(0)
weights = [jnp.asarray(random.standard_normal(shape, dtype=np.float32) / 8) for shape in [(64, 128), (128, 1)]]
losses = []
for _ in range(5):
    loss, weights = step(weights, jnp.asarray(random.standard_normal((32, 64), dtype=np.float32)))
    losses.append(loss)
finish(losses)
