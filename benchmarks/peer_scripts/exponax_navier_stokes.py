"""Times exponax on decaying 2D flow, with every way of batching that the job lists."""

import json
import sys
import timeit

import jax

jax.config.update("jax_enable_x64", True)

import exponax  # noqa: E402  (it must see the precision chosen above)
import jax.numpy as jnp  # noqa: E402

job = json.load(sys.stdin)
# Its state is ∂u/∂y − ∂v/∂x, the negative of the usual vorticity.
vorticity = -jnp.asarray(job["vorticity"])
n = len(vorticity)

stepper = exponax.stepper.NavierStokesVorticity(
    2,
    job["length"],
    n,
    job["dt"],
    diffusivity=job["viscosity"],
    order=2,
    # It keeps |k| ≤ fraction·(n // 2) − 1. The half guards against rounding at kmax itself.
    dealiasing_fraction=(job["kmax"] + 1.5) / (n // 2),
)


def march(spectrum):
    """Stays in Fourier space and keeps only the last state, which is the least it can do."""
    return exponax.repeat(stepper.step_fourier, job["steps"])(spectrum)


def seconds_per_member(members):
    spectrum = exponax.fft(vorticity[None])
    solve = jax.jit(march if members == 1 else jax.vmap(march))
    batch = spectrum if members == 1 else jnp.stack([spectrum] * members)
    timer = timeit.Timer(lambda: solve(batch).block_until_ready())
    timer.timeit(1)  # Compiles.
    calls = 1 + int(job["seconds"] / timer.timeit(1))
    return min(timer.repeat(job["repeats"], calls)) / calls / members


final = -exponax.ifft(jax.jit(march)(exponax.fft(vorticity[None])), num_points=n)[0]
assert final.dtype == jnp.float64
seconds = [seconds_per_member(members) for members in job["batches"]]
print(json.dumps({"vorticity": final.tolist(), "seconds": seconds}))
