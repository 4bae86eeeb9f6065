"""One ES-MDA update of 10⁶ parameters and 100 members by 2,000 data, beside the peer's.

Like the peer's, the update is timed from given predictions to new members.
"""

import resource
import time

import numpy as np
import psutil
from peers import pin_to_one_core, run_peer

import dawf
from dawf.backends.serial import Serial
from dawf.core.threads import one_thread
from dawf.methods.kalman import by_columns
from dawf.methods.kalman.cycle import Cycle

SIZE, MEMBERS, DATA = 10**6, 100, 2000


def problem(size: int) -> dawf.InverseProblem:
    return dawf.InverseProblem(
        prior=dawf.Gaussian(mean=np.zeros(size), sd=1),
        forward=lambda u: u[:DATA],
        data=np.zeros(DATA),
        noise=dawf.Gaussian(sd=1),
    )


def update_seconds(size: int) -> float:
    plan = dawf.ESMDA(members=MEMBERS).plan(problem(size), 0)
    state, seconds = plan.start(Serial()), []
    for step in range(3):
        plan.forecast(state, step, (0, 0), plan.seen)
        began = time.perf_counter()
        by_columns.assimilate(plan.ensemble, Cycle(step, plan.seen, None, summarise=False))
        seconds.append(time.perf_counter() - began)
    return min(seconds)


@one_thread()
def main() -> None:
    pin_to_one_core()
    update_seconds(10_000)  # compilation
    before = psutil.Process().memory_info().rss
    ours = update_seconds(SIZE)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(f"dawf: {ours:.3f} s, with a peak of {peak / (8 * SIZE * MEMBERS):.2f}× the ensemble")

    tile, weights = np.ones((MEMBERS, 1250)), np.ones((MEMBERS, MEMBERS))
    began = time.perf_counter()
    for _ in range(SIZE // 1250):
        weights @ tile
    print(f"The matrix product alone, in cache: {time.perf_counter() - began:.3f} s")

    job = {"size": SIZE, "members": MEMBERS, "data": DATA, "batches": [SIZE, 100_000, 2 * DATA]}
    peer = run_peer("ies", ["iterative_ensemble_smoother==1.2.0"], "ies_update.py", job)
    for batch, seconds in peer.items():
        print(f"The peer, in batches of {int(batch):,}: {seconds:.3f} s ({seconds / ours:.1f}×)")


if __name__ == "__main__":
    main()
