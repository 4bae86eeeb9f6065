"""Seconds for DAPPER to assimilate given Lorenz-96 data, with error-only statistics."""

import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

job = json.load(sys.stdin)
with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
    # DAPPER reads its settings from the working folder when it is imported.
    os.chdir(folder)
    config = (
        f"data_root: '{folder}'\nliveplotting: no\ncomps: {{error_only: true, max_spectral: 0}}"
    )
    Path("dpr_config.yaml").write_text(config)
    import dapper.da_methods as methods
    import dapper.mods as modelling
    import dapper.tools.progressbar
    from dapper.mods.Lorenz96 import step
    from dapper.tools.localization import nd_Id_localization

    dapper.tools.progressbar.disable_progbar = True
    data, truth, mean = (np.array(job[name]) for name in ("data", "truth", "mean"))
    size = len(mean)
    observe = modelling.partial_Id_Obs(size, np.arange(size))
    observe |= {"noise": 1, "localizer": nd_Id_localization((size,), (1,))}
    model = modelling.HiddenMarkovModel(
        {"M": size, "model": step, "noise": 0},
        observe,
        modelling.Chronology(0.05, dko=1, Ko=len(data) - 1, BurnIn=0),
        modelling.GaussRV(mu=mean, C=job["variance"]),
    )
    tuning = {"N": job["members"], "infl": job["inflation"], "rot": job["rotate"]}
    seconds = []
    for _ in range(job["repeats"]):
        if job["half_width"]:
            method = methods.LETKF(loc_rad=job["half_width"] / 1.82, **tuning)
        else:
            method = methods.EnKF("Sqrt", **tuning)
        began = time.perf_counter()
        method.assimilate(model, np.vstack([mean, truth]), data)
        seconds.append(time.perf_counter() - began)
    rmse = method.stats.err.rms.a[len(data) // 2 :].mean()
print(json.dumps({"seconds": min(seconds), "rmse": float(rmse)}))
