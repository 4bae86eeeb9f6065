import socket

import numpy as np
import outside_cases as cases
import pytest
from helpers import assert_same_bits, short_run

import dawf
from dawf.models.outside import servers

BAD_POINT = np.array([[2.0, 0]])


@pytest.fixture(scope="module")
def url():
    with cases.serving() as (_, address):
        yield address


@pytest.fixture
def refusing():
    """The URL of a port that is ours, and does not listen."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(servers, "FIRST_PAUSE", 0)


def test_the_derivatives_of_every_input_and_output_are_right(url):
    result, adjoint, tangent = dawf.UMBridge(url=url, name="curve").linearize({"a": 2.0, "b": 1.0})
    jacobian = np.array([[1 / 2, -1 / 2], [1 / 3, -4 / 9], [1 / 5, -8 / 25]])
    np.testing.assert_allclose(result, [1, 2 / 3, 2 / 5])
    np.testing.assert_allclose(tangent({"a": 3.0, "b": 5.0}), jacobian @ [3, 5])
    np.testing.assert_allclose(list(adjoint(np.array([1.0, 2, 7])).values()), [1, 2, 7] @ jacobian)
    dawf.check_derivatives(cases.problem(dawf.UMBridge(url=url, name="curve")))
    assert not cases.problem(dawf.UMBridge(url=url, name="step")).derivatives


@pytest.mark.parametrize("fault", ["nan", "raise"])
def test_a_model_that_fails_on_its_server_is_a_failed_solve(fault, url):
    model = dawf.UMBridge(url=url, name="curve", config={"fault": fault})
    assert cases.posterior(model).equals(cases.posterior(cases.failing_curve))


def test_a_server_that_is_down_is_passed_over(url, refusing):
    model = dawf.UMBridge(url=[refusing, url], name="curve", retries=0)
    assert cases.posterior(model).equals(cases.posterior(cases.curve))
    with pytest.raises(dawf.Stopped, match="after 3 tries"):
        dawf.UMBridge(url=refusing, retries=2)


def test_a_silent_server_stops_the_run(url):
    model = dawf.UMBridge(url=url, name="curve", config={"fault": "slow"}, retries=0)
    model.servers.timeout = 0.05
    with pytest.raises(dawf.Stopped, match="timed out"):
        cases.problem(model).evaluate(BAD_POINT)


def test_a_run_that_loses_its_server_resumes_on_another(url, tmp_path, commit_every_step):
    def run(address, store, on_solve=lambda: None):
        model = dawf.UMBridge(url=address, name="curve", retries=1)
        problem = cases.problem(lambda p: on_solve() or model(p))
        return short_run(problem, method, store=store)

    method, solves = dawf.PCN(chains=1, warmup=4, draws=8, thin=1, reference="prior"), []
    with cases.serving() as (process, doomed):

        def count():
            solves.append(1)
            if len(solves) == 12:
                process.kill()
                process.wait()

        with pytest.raises(dawf.Stopped, match="Run it again"):
            run(doomed, tmp_path / "a.zarr", count)
    assert 0 < dawf.open(tmp_path / "a.zarr")["posterior"].sizes["draw"] < 8
    assert_same_bits(run(url, tmp_path / "a.zarr"), run(url, None))


def test_a_filter_sends_its_times_and_keeps_its_parameters(url):
    model = dawf.UMBridge(url=url, name="step", inputs=["level", "speed"])
    assert model({"speed": 2.0, "other": 0.0, "level": 1.0}, 1.0, 4.0) == {"level": 7}


def test_a_mismatch_with_the_server_is_named(url):
    with pytest.raises(dawf.InputError, match="Choose one with `name`"):
        dawf.UMBridge(url=url)
    with pytest.raises(dawf.InputError, match="is like http"):
        dawf.UMBridge(url=url.removeprefix("http://"))
    with pytest.raises(dawf.InputError, match=r"sizes \[1, 1\]"):
        cases.posterior(dawf.UMBridge(url=url, name="curve", inputs=["a"]))
