"""Seconds for one ES-MDA update by iterative_ensemble_smoother, at each batch size, in place."""

import json
import sys
import time

import numpy as np
from iterative_ensemble_smoother import ESMDA

job = json.load(sys.stdin)
size, members, data = job["size"], job["members"], job["data"]
parameters = np.random.default_rng(0).standard_normal((size, members))


def seconds(batch):
    predicted = parameters[:data].copy()
    smoother = ESMDA(np.ones(data), np.zeros(data), alpha=4, seed=0)
    began = time.perf_counter()
    smoother.prepare_assimilation(Y=predicted, truncation=1.0, overwrite=True)
    for start in range(0, size, batch):
        rows = slice(start, start + batch)
        parameters[rows] = smoother.assimilate_batch(X=parameters[rows], overwrite=True)
    return time.perf_counter() - began


print(json.dumps({batch: min(seconds(batch) for _ in range(3)) for batch in job["batches"]}))
