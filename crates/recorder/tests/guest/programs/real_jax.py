import hooked

hooked.start()
import jax  # noqa: E402
import numpy  # noqa: E402

step = jax.jit(lambda x: jax.numpy.sin(x).sum())
for size in 2, 2, 3:
    assert float(step(numpy.zeros(size))) == 0
