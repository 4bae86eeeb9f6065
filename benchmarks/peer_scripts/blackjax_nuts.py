"""Samples the white-noise forcing problem with BlackJAX's NUTS, on exponax's ETDRK2.

The job, with `mode` in the order of dawf's basis:

    kmax, length, viscosity, dt, steps      the flow, which is observed after every step
    k1, k2, sine, rates, initial            (mode,)
    data, noise_sd, observed                (time, mode), a number, and a mask (mode,)
    test_point                              white coordinates (time, mode), or the same flat
    indices, time_index                     the modes of W to return, at (time_index + 1)·dt
    seed, draws
"""

import json
import sys
import time
import timeit
from functools import partial

import jax

jax.config.update("jax_enable_x64", True)

import blackjax  # noqa: E402  (these must see the precision chosen above)
import equinox  # noqa: E402
import exponax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from blackjax.adaptation.base import get_filter_adapt_info_fn  # noqa: E402
from scipy.fft import next_fast_len  # noqa: E402

WARMUP = 200

job = json.load(sys.stdin)
kmax, dt, steps = job["kmax"], job["dt"], job["steps"]
k1, k2, sine, rates = (np.array(job[name]) for name in ("k1", "k2", "sine", "rates"))
n = 2 * next_fast_len((3 * kmax + 2) // 2, real=True)  # The least fast grid that does not alias.

derivative = exponax.spectral.build_derivative_operator(2, job["length"], n)
convection = exponax.nonlin_fun.VorticityConvection2d(
    2,
    n,
    derivative_operator=derivative,
    # It keeps |k| ≤ fraction·(n // 2) − 1. The half guards against rounding at kmax itself.
    dealiasing_fraction=(kmax + 1.5) / (n // 2),
)
diffusion = job["viscosity"] * exponax.spectral.build_laplace_operator(derivative)
stepper = exponax.etdrk.ETDRK2(dt, diffusion, convection)

# exponax's state is the real transform of ∂u/∂y − ∂v/∂x. A cosine mode lies in its imaginary part
# and a sine mode in its real part, at k or, conjugated, at −k. For k₂ = 0 it is at both.
mirrored = k2 < 0
places = np.where(mirrored, -k1, k1) % n, np.abs(k2), 1 - sine
magnitude = n**2 * np.sqrt(2) * np.pi / job["length"] * np.hypot(k1, k2)
weights = np.where(mirrored & (sine == 0), magnitude, -magnitude)
source_modes, source_weights = np.zeros((n, n // 2 + 1, 2), int), np.zeros((n, n // 2 + 1, 2))
source_modes[places], source_weights[places] = np.arange(len(k1)), weights
source_modes[-kmax:, 0] = source_modes[kmax:0:-1, 0]
source_weights[-kmax:, 0] = source_weights[kmax:0:-1, 0] * [1, -1]


def to_spectrum(coefficients):
    parts = (coefficients[source_modes[None, ..., i]] * source_weights[..., i] for i in (0, 1))
    return jax.lax.complex(*parts)


def to_coefficients(spectrum):
    values = spectrum[0, places[0], places[1]]
    return jnp.where(sine == 1, values.real, values.imag) / weights


precision_root = np.array(job["observed"]) / np.array(job["noise_sd"])


def step(spectrum, kick_and_datum):
    kick, datum = kick_and_datum
    force = to_spectrum(kick * np.sqrt(rates / dt))
    forced = equinox.tree_at(lambda s: s._nonlinear_fun, stepper, lambda u: convection(u) + force)
    spectrum = forced.step_fourier(spectrum)
    return spectrum, jnp.sum((precision_root * (to_coefficients(spectrum) - datum)) ** 2) / 2


def misfit(white, unroll):
    start, data = to_spectrum(jnp.array(job["initial"])), jnp.array(job["data"])
    return jax.lax.scan(step, start, (white.reshape(steps, -1), data), unroll=unroll)[1].sum()


def gradient_seconds(unroll):
    gradient = jax.jit(jax.value_and_grad(partial(misfit, unroll=unroll)))
    return (
        min(timeit.repeat(lambda: jax.block_until_ready(gradient(point)), number=5, repeat=10)) / 5
    )


point = jnp.array(job["test_point"]).ravel()
# Whether XLA does better with the time loop rolled or unrolled depends on the size and the CPU.
gradient_times = {unroll: gradient_seconds(unroll) for unroll in (1, steps)}
best_misfit = partial(misfit, unroll=min(gradient_times, key=gradient_times.get))


def log_density(white):
    return -best_misfit(white) - white @ white / 2


def warm_up(key, position):
    adaptation = blackjax.window_adaptation(
        blackjax.nuts, log_density, adaptation_info_fn=get_filter_adapt_info_fn()
    )
    return adaptation.run(key, position, num_steps=WARMUP)[0]


def sample(key, state, parameters):
    kernel, indices = blackjax.nuts(log_density, **parameters), np.array(job["indices"])

    def draw(state, key):
        state, info = kernel.step(key, state)
        kicks = state.position.reshape(steps, -1)[: job["time_index"] % steps + 1, indices]
        wiener = kicks.sum(axis=0) * np.sqrt(rates[indices] * dt)
        return state, (wiener, info.num_integration_steps, info.is_divergent)

    return jax.lax.scan(draw, state, jax.random.split(key, job["draws"]))[1]


def timed(function, *arguments):
    """The result, the seconds of the call and the seconds of its compilation."""
    began = time.perf_counter()
    executable = jax.jit(function).lower(*arguments).compile()
    compiled = time.perf_counter()
    result = jax.block_until_ready(executable(*arguments))
    return result, time.perf_counter() - compiled, compiled - began


start_key, warmup_key, sampling_key = jax.random.split(jax.random.key(job["seed"]), 3)
prior_draw = jax.random.normal(start_key, point.shape)
adapted, warmup_seconds, warmup_compilation = timed(warm_up, warmup_key, prior_draw)
(draws, leapfrogs, divergent), sampling_seconds, compilation = timed(sample, sampling_key, *adapted)
assert draws.dtype == jnp.float64
answer = {
    "misfit": float(jax.jit(best_misfit)(point)),
    "warmup_seconds": warmup_seconds,
    "sampling_seconds": sampling_seconds,
    "compile_seconds": warmup_compilation + compilation,
    "gradient_seconds": min(gradient_times.values()),
    "gradients_per_draw": float(leapfrogs.mean()),
    "divergences": int(divergent.sum()),
    "draws": draws.tolist(),
}
print(json.dumps(answer))
