"""Seconds per pCN step in CUQIpy, by each of its two samplers, with no live progress bar."""

import contextlib
import io
import json
import sys
import time

import cuqi
import numpy as np

job = json.load(sys.stdin)
size, data, steps = job["size"], np.array(job["data"]), job["steps"]
cuqi.config.PROGRESS_BAR_DYNAMIC_UPDATE = False
model = cuqi.model.Model(lambda u: u[: data.size], range_geometry=data.size, domain_geometry=size)
u = cuqi.distribution.Gaussian(np.zeros(size), 1.0, name="u")
y = cuqi.distribution.Gaussian(model(u), 1.0, name="y")
posterior = cuqi.distribution.JointDistribution(u, y)(y=data)


def seconds_per_step(sampler_type):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        sampler = sampler_type(posterior, scale=job["step"])
        began = time.perf_counter()
        sampler.sample(steps)
        return (time.perf_counter() - began) / steps


samplers = {"current": cuqi.sampler.PCN, "legacy": cuqi.legacy.sampler.pCN}
print(json.dumps({name: min(map(seconds_per_step, [each] * 3)) for name, each in samplers.items()}))
