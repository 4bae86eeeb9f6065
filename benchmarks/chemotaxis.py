"""The kinetic chemotaxis solver on one core, in CPU time: python benchmarks/chemotaxis.py [PART]

cost     a solve at each ε
scipy    a solve against SciPy's stiff integrators, on the same equations, at no worse an error
delayed  effective samples a second, with and without Keller–Segel as a surrogate
"""

import itertools
import sys
import time
import timeit
import warnings
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
import pandas as pd
from peers import pin_to_one_core
from scipy import integrate, sparse

import dawf
from dawf.core.arrays import Array
from dawf.core.threads import one_thread
from dawf.models.chemotaxis import Box, Kinetic, LinearKernel, Velocities
from dawf.recipes.chemotaxis import Assay, LinearKernelPrior

END = 1.0
TOLERANCES = 10 ** -np.arange(1, 8, 0.5)
# (dimension, points, directions). They are small, since SciPy factors a matrix of all the unknowns.
GRIDS = ((1, 48, 2), (2, 16, 8))
EVEN_COST, FASTER, GAIN = 1.25, 10, 3


def seconds(call: Callable[[], object]) -> float:
    timer = timeit.Timer(call, timer=time.process_time)
    first = timer.timeit(1)
    return min(first, *timer.repeat(int(np.clip(0.5 / first, 1, 200)), 1))


def plate(dimension: int, points: int, directions: int) -> tuple[Box, LinearKernel, Array]:
    """A colony that the grid just resolves, and that spreads to fill the box by time 1."""
    box = Box(dimension=dimension, length=10, points=points)
    wave = 2 * np.pi * box.positions / box.length
    rate = 2 / (dimension * Velocities(dimension=dimension, directions=directions).measure)
    kernel = LinearKernel(
        rate=rate * (1 + 0.3 * np.sin(wave.sum(axis=-1))), bias=0.3 * rate * np.cos(wave)
    )
    return box, kernel, box.colony(width=1.4 * box.spacing)


def solver(grid: tuple[int, int, int], epsilon: float, dt: float) -> Callable[[], Array]:
    box, kernel, density = plate(*grid)
    model = Kinetic(box=box, epsilon=epsilon, dt=dt, directions=grid[2])
    return partial(model.solve, kernel, density, [END], warn=False)


def longest_step(grid: tuple[int, int, int], epsilon: float) -> float:
    box, kernel, _ = plate(*grid)
    return Kinetic(box=box, epsilon=epsilon, dt=1, directions=grid[2]).largest_dt(kernel)


def cost() -> bool:
    grid, epsilons = (2, 32, 12), (1, 0.1, 0.01, 1e-4, 1e-6)
    calls = [solver(grid, epsilon, longest_step(grid, 1)) for epsilon in epsilons]
    times = np.min([[seconds(call) for call in calls] for _ in range(3)], axis=0)
    for epsilon, each in zip(epsilons, times, strict=True):
        print(f"ε = {epsilon:<6g} {1e3 * each:6.2f} ms")
    return times.max() < EVEN_COST * times.min()


def generator(grid: tuple[int, int, int], epsilon: float) -> sparse.csr_array:
    """The matrix of the equations that dawf steps, on f with the shape (*grid, direction)."""
    box, kernel, _ = plate(*grid)
    rule = Velocities(dimension=grid[0], directions=grid[2])
    k0, k1 = kernel.tables(rule)
    blocks = [
        table * rule.weights - np.diag(rule.weights @ table)
        for table in (k0 + epsilon * k1).reshape(box.size, *k0.shape[-2:])
    ]
    matrix = sparse.block_diag(blocks) / epsilon**2
    for axis, speeds in enumerate(rule.nodes.T):
        factors = [box.derivative if a == axis else np.eye(box.points) for a in range(grid[0])]
        matrix -= reduce(partial(sparse.kron, format="csr"), [*factors, np.diag(speeds)]) / epsilon
    return sparse.csr_array(matrix)


def integrators(matrix: sparse.csr_array, start: Array) -> dict[str, Callable[[float], Array]]:
    """Each has the exact Jacobian, and takes a tolerance. Dense factors are the quicker here."""
    dense = np.asfortranarray(matrix.toarray())
    product = dense if len(start) < 500 else matrix

    def rate(time: float, f: Array) -> Array:
        return product @ f

    def limits(tolerance: float) -> dict[str, float]:
        return {"rtol": tolerance, "atol": tolerance * start.max()}

    def by_solve_ivp(method: str, tolerance: float) -> Array:
        found = integrate.solve_ivp(rate, (0, END), start, method, jac=dense, **limits(tolerance))
        return found.y[:, -1]

    def by_lsoda(tolerance: float) -> Array:
        options = limits(tolerance) | {"tfirst": True, "mxstep": 10**5, "col_deriv": True}
        return integrate.odeint(rate, start, [0, END], Dfun=lambda *_: dense.T, **options)[-1]

    def by_vode(tolerance: float) -> Array:
        ode = integrate.ode(rate, lambda *_: dense)
        ode.set_integrator("vode", method="bdf", nsteps=10**5, **limits(tolerance))
        return ode.set_initial_value(start).integrate(END)

    chosen = {name: partial(by_solve_ivp, name) for name in ("BDF", "Radau")}
    return chosen | {"LSODA": by_lsoda, "VODE": by_vode}


def against_scipy(epsilon: float = 0.01) -> bool:
    ratios = []
    for grid in GRIDS:
        rule, matrix = Velocities(dimension=grid[0], directions=grid[2]), generator(grid, epsilon)
        start = np.repeat(plate(*grid)[2].ravel() / rule.measure, grid[2])
        peers = integrators(matrix, start)
        exact = peers["VODE"](1e-11).reshape(-1, grid[2]) @ rule.weights
        ours = solver(grid, epsilon, longest_step(grid, epsilon))
        error, own = np.abs(ours().ravel() - exact).max() / exact.max(), seconds(ours)
        print(f"{grid[0]}D, {len(start)} unknowns: dawf {1e3 * own:.2f} ms, error {error:.1e}")
        best = np.inf
        for name, peer in peers.items():
            for tolerance in TOLERANCES:  # the loosest that is as accurate
                density = peer(tolerance).reshape(-1, grid[2]) @ rule.weights
                if (gap := np.abs(density - exact).max() / exact.max()) <= error:
                    break
            theirs = seconds(partial(peer, tolerance))
            print(f"  {name:6} {1e3 * theirs:9.2f} ms, error {gap:.1e}: {theirs / own:7.1f}×")
            best = min(best, theirs / own)
        ratios.append(best)
    return min(ratios) >= FASTER


def assay_problem() -> dawf.InverseProblem:
    """Three unknowns at ε = 0.05, on the grid of the pipeline `chemotaxis`."""
    box = Box(dimension=2, length=10, points=32)
    kernels = LinearKernelPrior(box=box, rate=(0.12, 0.5), bias=(-0.25, 0.25))
    assay = Assay(kernels=kernels, initial=box.colony(width=0.45), epsilon=0.05)
    places = [-1.0, 0.0, 1.0]
    columns = {"time": [0.35, 0.7], "x": places, "y": places}
    design = pd.MultiIndex.from_product(columns.values(), names=columns).to_frame(index=False)
    truth = {"rate": 0.3, "bias": [0.05, -0.02]}
    return assay.problem(assay.simulate(design, truth=truth, noise=0.01), truth=truth)


def delayed() -> bool:
    """Plain pCN. Each side is tuned by short runs, and then timed afresh, warm-up included."""
    problem = assay_problem()

    def run(setting: tuple[int, float], scale: int, seed: int) -> float:
        steps, acceptance = setting
        draws = scale * (1000 if steps == 0 else 3000 // (steps + 10))
        method = dawf.PCN(
            reference="prior",
            chains=2,
            surrogate_steps=steps,
            acceptance=acceptance,
            warmup=60 if steps else 300,
            draws=draws,
            thin=1,
        )
        began = time.process_time()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", dawf.DawfWarning)  # the trials are short on purpose
            result = dawf.run(problem, method, seed=seed, quiet=True)
        return float(result["diagnostics"]["ess_bulk"].min()) / (time.process_time() - began)

    speeds = []
    for choices in ([0], [15, 30]):
        best = max(itertools.product(choices, (0.25, 0.4)), key=partial(run, scale=2, seed=0))
        speeds.append(run(best, scale=10, seed=1))
        print(f"{best[0]:2} surrogate steps, acceptance {best[1]}: {speeds[-1]:.1f} ESS a second")
    print(f"gain {speeds[1] / speeds[0]:.1f}×")
    return speeds[1] >= GAIN * speeds[0]


def main() -> None:
    pin_to_one_core()
    parts = {"cost": cost, "scipy": against_scipy, "delayed": delayed}
    with one_thread():
        missed = [name for name in sys.argv[1:] or parts if not parts[name]()]
    if missed:
        sys.exit(f"Short of the target: {', '.join(missed)}.")


if __name__ == "__main__":
    main()
