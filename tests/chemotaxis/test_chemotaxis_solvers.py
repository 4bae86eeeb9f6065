import numpy as np
import pytest
from exact_chemotaxis import exact_keller_segel, exact_kinetic, random_tables, tumbling, wavevectors
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import dawf
from dawf.models.chemotaxis import (
    Attractant,
    Box,
    Coefficients,
    GeneralKernel,
    KellerSegel,
    Kinetic,
    LinearKernel,
    Sensors,
    Velocities,
)

DIMENSIONS = pytest.mark.parametrize("dimension", [1, 2, 3])
BIAS = np.array([0.05, -0.02, 0.03])
END = 0.25


def ripples(dimension, points=6):
    """A box, its velocities, and a periodic density that its grid holds exactly."""
    box = Box(dimension=dimension, length=8, points=points)
    phases = 2 * np.pi * box.positions / box.length
    density = 2 + np.cos(phases.sum(axis=-1)) + 0.5 * np.sin(2 * phases[..., -1])
    return box, Velocities(dimension=dimension), density


def random_kernel(velocities, seed=0, **options):
    k0, k1 = random_tables(velocities, np.random.default_rng(seed), **options)
    return GeneralKernel(k0=k0, k1=k1)


def final(model, kernel, density, **options):
    return model.solve(kernel, density, [END], warn=False, **options)[0, 0, 0]


def assert_second_order(solve, exact, steps):
    errors = [np.abs(solve(END / count) - exact).max() for count in (steps, 2 * steps, 4 * steps)]
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 2, atol=0.15)


@pytest.mark.parametrize(("dimension", "measure"), [(1, 2), (2, 2 * np.pi), (3, 4 * np.pi)])
def test_the_cell_problems_give_the_closed_forms(dimension, measure):
    bias = BIAS[:dimension]
    general = GeneralKernel(k0=0.3, k1=lambda v, before: (v - before) @ bias)
    for kernel in (general, LinearKernel(rate=0.3, bias=bias)):
        found = kernel.coefficients(Velocities(dimension=dimension))
        expected = np.eye(dimension) / (dimension * 0.3 * measure)
        np.testing.assert_allclose(found.diffusion, expected, atol=1e-13)
        np.testing.assert_allclose(found.drift, 2 * bias / (dimension * 0.3), atol=1e-13)


@given(st.integers(1, 3), st.integers(0, 10**6))
def test_any_admissible_kernel_has_the_positive_definite_d_of_its_cell_problem(dimension, seed):
    velocities = Velocities(dimension=dimension)
    kernel, nodes, weights = random_kernel(velocities, seed), velocities.nodes, velocities.weights
    k0, k1 = (tumbling(table, weights) for table in kernel.tables(velocities))
    right = np.c_[nodes, k1.sum(axis=1)] / velocities.measure
    cells = np.linalg.lstsq(np.vstack([k0, weights]), np.vstack([right, 0 * right[0]]))[0]
    found = kernel.coefficients(velocities)
    expected = -(weights * nodes.T) @ cells
    np.testing.assert_allclose(np.c_[found.diffusion, found.drift], expected, atol=1e-12)
    assert np.linalg.eigvalsh(found.diffusion).min() > 0


@given(st.integers(1, 3), st.floats(-8, -0.05), st.booleans(), st.integers(0, 10**6))
def test_rough_data_keep_their_mass_and_stay_bounded_at_the_longest_step(
    dimension, log_epsilon, linear, seed
):
    box, velocities, _ = ripples(dimension, points=(33, 9, 5)[dimension - 1])
    rng, epsilon = np.random.default_rng(seed), 10**log_epsilon
    kernel = random_kernel(velocities, seed)
    if linear:
        rate = 0.3 + 0.1 * np.sin(2 * np.pi * box.positions[..., 0] / box.length)
        kernel = LinearKernel(rate=rate, bias=BIAS[:dimension], persistence=rng.uniform(-0.4, 0.4))
    dt = Kinetic(box=box, epsilon=epsilon, dt=1).largest_dt(kernel)
    density = 1 + rng.random(box.shape)
    for model in (Kinetic(box=box, epsilon=epsilon, dt=dt), KellerSegel(box=box, dt=dt)):
        found = model.solve(kernel, density, [150 * dt], warn=False)
        assert box.mass(found).item() == pytest.approx(box.mass(density), rel=1e-13)
        assert np.abs(found).max() < 4


@DIMENSIONS
@pytest.mark.parametrize("epsilon", [1, 0.1])
def test_it_converges_to_the_matrix_exponential_at_second_order(dimension, epsilon):
    box, velocities, density = ripples(dimension)
    kernel, headings = random_kernel(velocities), 1 + 0.8 * velocities.nodes[:, 0]
    initial = density[..., None] * headings / velocities.measure
    exact = exact_kinetic(box, velocities, *kernel.tables(velocities), epsilon, initial, END)

    def solve(dt):
        return final(Kinetic(box=box, epsilon=epsilon, dt=dt), kernel, density, headings=headings)

    assert_second_order(solve, exact, 64)


@DIMENSIONS
def test_keller_segel_converges_with_a_full_tensor(dimension):
    box, _, density = ripples(dimension)
    diffusion, drift = 0.3 * np.eye(dimension) + 0.2, 10 * BIAS[:dimension]
    given = Coefficients(diffusion=diffusion, drift=drift)
    exact = exact_keller_segel(box, diffusion, drift, density, END)
    assert_second_order(lambda dt: final(KellerSegel(box=box, dt=dt), given, density), exact, 8)


@pytest.mark.parametrize(("dimension", "epsilon"), [(1, 1), (1, 0.2), (2, 0.5), (1, 0), (2, 0)])
def test_kernels_that_vary_in_space_and_time_match_an_independent_solution(dimension, epsilon):
    box, velocities, density = ripples(dimension, points=9)
    nodes, weights, grid = velocities.nodes, velocities.weights, tuple(range(dimension))
    phases = 2 * np.pi * box.positions / box.length

    def parts(time):
        return 0.4 + 0.1 * np.sin(phases.sum(axis=-1) - 6 * time), 0.1 * np.cos(phases + 8 * time)

    def gradient(field):
        modes = np.fft.fftn(field, axes=grid)[..., None] * 1j * wavevectors(box)[..., None, :]
        return np.fft.ifftn(modes, axes=grid).real

    def kinetic(time, flat):
        f, (rate, bias) = flat.reshape(*box.shape, -1), parts(time)
        along = bias @ nodes.T
        table = rate[..., None, None] + epsilon * (along[..., :, None] - along[..., None, :])
        turning = np.matvec(table, weights * f) - (weights @ table) * f
        return (turning / epsilon**2 - np.vecdot(gradient(f), nodes) / epsilon).ravel()

    def limit(time, flat):
        rho, (rate, bias) = flat.reshape(*box.shape, 1), parts(time)
        flux = gradient(rho)[..., 0, :] / velocities.measure - 2 * bias * rho
        return np.trace(gradient(flux / (dimension * rate[..., None])), axis1=-2, axis2=-1).ravel()

    start = np.repeat(density / velocities.measure, len(nodes)) if epsilon else density.ravel()
    end = solve_ivp(
        kinetic if epsilon else limit, (0, END), start, "DOP853", rtol=1e-11, atol=1e-12
    )
    exact = end.y[:, -1].reshape(*box.shape, -1) @ (weights if epsilon else [1])

    def kernel(time):
        return LinearKernel(rate=parts(time)[0], bias=parts(time)[1])

    def solve(dt):
        model = Kinetic(box=box, epsilon=epsilon, dt=dt) if epsilon else KellerSegel(box=box, dt=dt)
        return final(model, kernel, density)

    assert_second_order(solve, exact, 24)


@DIMENSIONS
def test_the_limit_of_the_kinetic_scheme_is_the_keller_segel_scheme(dimension):
    box, velocities, density = ripples(dimension)
    kernel = random_kernel(velocities, parity=True, leading=box.shape)
    kinetic = final(Kinetic(box=box, epsilon=1e-6, dt=0.05), kernel, density)
    assert np.abs(kinetic - final(KellerSegel(box=box, dt=0.05), kernel, density)).max() < 1e-10


@DIMENSIONS
@pytest.mark.parametrize("flux", [0, 0.8])
def test_the_gap_between_the_models_has_its_true_size_at_steps_far_above_epsilon(dimension, flux):
    box, velocities, density = ripples(dimension)
    kernel, headings = random_kernel(velocities, parity=True), 1 + flux * velocities.nodes[:, -1]
    initial, limit = (
        density[..., None] * headings / velocities.measure,
        kernel.coefficients(velocities),
    )
    exact = exact_kinetic(box, velocities, *kernel.tables(velocities), 1e-3, initial, END)
    exact -= exact_keller_segel(box, limit.diffusion, limit.drift, density, END)
    gap = final(Kinetic(box=box, epsilon=1e-3, dt=0.0125), kernel, density, headings=headings)
    gap -= final(KellerSegel(box=box, dt=0.0125), kernel, density)
    assert np.abs(gap - exact).max() < 0.1 * np.abs(exact).max()


@DIMENSIONS
def test_the_fast_path_matches_the_general_one_and_batches_match_single_solves(dimension):
    box, _, density = ripples(dimension, points=4)
    rng = np.random.default_rng(0)
    rate, bias = (
        rng.uniform(0.3, 0.6, (2, *box.shape)),
        rng.uniform(-0.1, 0.1, (*box.shape, dimension)),
    )
    batch = LinearKernel(rate=rate, bias=bias, persistence=0.4)
    second = GeneralKernel(
        k0=lambda v, before: rate[1, ..., None, None] * (1 + 0.4 * np.vecdot(v, before)),
        k1=lambda v, before: np.vecdot(v - before, bias[..., None, None, :]),
    )
    for model in (Kinetic(box=box, epsilon=0.3, dt=0.05), KellerSegel(box=box, dt=0.05)):
        found = model.solve(batch, [density + 1, density], [END, 0, 0.1], warn=False)
        assert found.shape == (2, 2, 3, *box.shape)
        np.testing.assert_array_equal(found[1, 1, 1], density)
        np.testing.assert_allclose(found[1, 1, 0], final(model, second, density), rtol=1e-12)


def test_cells_climb_an_attractant_at_the_speed_of_their_response():
    box = Box(dimension=1, length=12, points=48)
    attractant = Attractant(box=box, concentration=lambda x, t: 2 * t * x[..., 0], steady=False)
    # In 1D, Γ = sensitivity · response(2c′) / rate, which is integrated over t in (0, 1/2).
    for response, travel in ((None, 0.5), (np.tanh, np.log(np.cosh(2)) / 4)):
        kernel = attractant.kernel(rate=1, sensitivity=0.8, response=response)
        density = KellerSegel(box=box, dt=0.005).solve(kernel, box.colony(width=0.6), [0.5])
        assert box.mass(density * box.axes["x"]).item() == pytest.approx(0.8 * travel, rel=1e-4)


@pytest.mark.parametrize("points", [8, 9])
def test_sensors_give_point_values_and_integrals_against_their_test_functions(points):
    def field(x, y):
        return np.sin(np.pi * x / 4 + 1) * np.cos(np.pi * y / 2) + 2

    box, (x, y) = Box(dimension=2, length=8, points=points, centre=(4, 0)), (2.3, -0.7)
    density = field(*np.moveaxis(box.positions, -1, 0))
    s, weights = np.polynomial.legendre.leggauss(20)
    bump = weights * np.cos(np.pi * s / 2) ** 2
    expected = [field(x, y), bump @ field(x + 1.5 * s[:, None], y + 1.5 * s) @ bump]
    found = Sensors(box=box, positions=[[x, y]] * 2, radius=[0, 1.5])(density)
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert Sensors(box=box, test_functions=[np.ones(box.shape)])(density) == pytest.approx(128)


@pytest.mark.parametrize(
    ("kernel", "complaint"),
    [
        (lambda: GeneralKernel(k0=[[1, 2], [3, 1]]), "K₀ is not symmetric"),
        (lambda: GeneralKernel(k0=1, k1=[[0, 1], [1, 0]]), "K₁ is not antisymmetric"),
        (lambda: GeneralKernel(k0=[[1, 0], [0, 1]]), "K₀ is not positive"),
        (lambda: GeneralKernel(k0=1, k1=[[0, 4], [-4, 0]]), "not positive at ε = 0.5.*ε = 0.25"),
        (lambda: GeneralKernel(k0=np.ones((3, 3))), "2 directions each"),
        (lambda: LinearKernel(rate=1, bias=[2]), "not positive at ε = 0.5.*ε = 0.25"),
        (lambda: LinearKernel(rate=-1, bias=[0]), "K₀ is not positive"),
        (lambda: LinearKernel(rate=np.nan, bias=[0]), "rate must be finite"),
        (lambda: LinearKernel(rate=1, bias=[0, 0]), "must end in 1"),
        (lambda: LinearKernel(rate=np.ones(5), bias=[0]), r"broadcast to \(member, 6\)"),
        (lambda: LinearKernel(rate=1e-3, bias=[0]), "dt = 0.01 is not stable"),
        (lambda: Coefficients(diffusion=[[1]], drift=[0]), "needs a Kernel"),
        (lambda: Coefficients(diffusion=[[1, 2], [2, 1]], drift=[0, 0]), "not positive definite"),
    ],
)
def test_a_bad_kernel_is_refused_with_the_condition_that_it_breaks(kernel, complaint):
    box, _, density = ripples(1)
    with pytest.raises(dawf.InputError, match=complaint):
        Kinetic(box=box, epsilon=0.5, dt=0.01).solve(kernel(), density, [END])


def test_cells_at_the_edge_and_a_coarse_grid_raise_warnings():
    box, kernel = Box(dimension=2, length=8, points=24), LinearKernel(rate=0.3, bias=[0, 0.1])
    for model in (Kinetic(box=box, epsilon=0.1, dt=0.02), KellerSegel(box=box, dt=0.02)):
        model.solve(kernel, box.colony(width=0.5), [0.5])
        with pytest.warns(dawf.DawfWarning, match="reach the edge"):
            model.solve(kernel, box.colony(width=0.5, centre=(0, 1.5)), [0.5])
        with pytest.warns(dawf.DawfWarning, match="does not resolve"):
            model.solve(kernel, box.colony(width=0.1), [0.05])
