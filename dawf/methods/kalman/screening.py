"""Finding the members that failed, and replacing them from the survivors."""

from collections import defaultdict

import numpy as np

from dawf.core import failures
from dawf.core.arrays import Array
from dawf.core.compiled import compiled
from dawf.core.errors import ModelError
from dawf.core.model import Failure
from dawf.core.protocols import Block, State
from dawf.core.randomness import Purpose
from dawf.methods.kalman.ensemble import Ensemble, Outcome, Setup
from dawf.problem.state_space import keep_within

ABSURD = 1e4  # times both the largest initial member, and the smallest tenth of the present ones
OVERFLOW = 1e100  # past this, covariances are not safe to form

# These weights and their squares each sum to 1, so a blend has the survivors' mean and covariance,
# and yet is a copy of none of them.
BLEND = np.array([2, 2, -1]) / 3


def screen(
    ensemble: Ensemble, outcome: Outcome, state: State, step: int, scale: Array, tolerated: float
) -> int:
    """Replace the failed members, note them in `state`, and return how many there were.

    `scale` holds ordinary magnitudes: those of the initial members, and of the data.
    """
    magnitudes, count = outcome.magnitudes, len(outcome.magnitudes)
    if _all_ordinary(magnitudes, scale):
        return 0
    sound = (magnitudes < OVERFLOW).all(axis=1)
    if sound.any():
        usual = np.maximum(np.quantile(magnitudes[sound], 0.1, axis=0, method="lower"), scale)
        sound &= ((magnitudes <= ABSURD * usual) | (usual == 0)).all(axis=1)
    failed = np.flatnonzero(~sound)

    def cause(member: int) -> Failure:
        largest = magnitudes[member].max()
        message = "a value is NaN or infinite" if largest == np.inf else f"a value is {largest:.3g}"
        return outcome.failures.get(member, Failure(message))

    if len(failed) > tolerated * count or count - len(failed) < 2:
        raise ModelError(
            f"{len(failed)} of {count} members failed at step {step + 1}, and `max_failed` allows "
            f"{tolerated:.0%}, with two left. Member {failed[0]}: {cause(failed[0]).report}"
        )
    for member in failed[: failures.KEPT - len(state["failure_step"])].tolist():
        failures.note(state, step, member, cause(member).message, ensemble.input_of(member))
    if len(failed):
        state["failed"] = state["failed"] + len(failed)
        state["timed_out"] = state["timed_out"] + outcome.timed_out
        _replace(ensemble, failed, np.flatnonzero(sound), step)
    return len(failed)


@compiled
def _all_ordinary(magnitudes: Array, scale: Array) -> bool:
    return bool((magnitudes <= ABSURD * scale).all())


def _replace(ensemble: Ensemble, failed: Array, survivors: Array, step: int) -> None:
    rng = ensemble.setup.draws.stream(Purpose.REPLACE).at(step)
    donors = {
        member: rng.choice(survivors, len(BLEND), replace=len(survivors) < len(BLEND)).tolist()
        for member in failed.tolist()
    }
    each = ensemble.setup.cuts.members[0].stop
    wanted: dict[int, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for member, chosen in donors.items():
        for donor in chosen:
            wanted[donor // each][member // each].add(donor)
    ensemble.blocks.apply(_donate, sorted(wanted), {n: dict(to) for n, to in wanted.items()})
    ensemble.blocks.exchange()
    ensemble.blocks.apply(_blend, sorted({member // each for member in donors}), donors)


def _donate(setup: Setup, block: Block, wanted: dict[int, dict[int, set[int]]]) -> None:
    first, data = setup.cuts.members[block.number].start, block.data
    block.outbox = {
        number: {n: (data["members"][:, n - first], data["predicted"][n - first]) for n in donors}
        for number, donors in wanted[block.number].items()
    }


def _blend(setup: Setup, block: Block, donors: dict[int, list[int]]) -> None:
    span, data = setup.cuts.members[block.number], block.data
    gifts = {donor: gift for parcel in block.inbox.values() for donor, gift in parcel.items()}
    block.inbox = {}
    for member in range(span.start, span.stop):
        if member in donors:
            parts = zip(*(gifts[donor] for donor in donors[member]), strict=True)
            states, predicted = (np.einsum("d,d...->...", BLEND, np.array(part)) for part in parts)
            if setup.bounds is not None:
                keep_within(setup.bounds, states, gifts[donors[member][0]][0])
            data["members"][:, member - span.start] = states
            data["predicted"][member - span.start] = predicted
