import hare_lynx
import pytest
from helpers import short_run

import dawf


@pytest.mark.parametrize(
    ("seeds", "needed"), [(2, 2), pytest.param(20, 18, marks=pytest.mark.long)]
)
def test_default_settings_fit_hares_and_lynxes_or_else_warn(seeds, needed):
    problem, right, quick = hare_lynx.problem(), 0, 0
    for seed in range(seeds):
        result = short_run(problem, dawf.PCN(), seed=seed)
        errors = hare_lynx.errors(result)
        print(
            seed,
            errors,
            result.attrs["summary"][1],
            result.attrs["solves"],
            result.attrs["warnings"],
        )
        right += max(errors) < 0.15
        assert max(errors) < 0.15 or result.attrs["warnings"]
        quick += (
            result["diagnostics"]["ess_bulk"].min() >= 1000 and result.attrs["solves"] <= 100_000
        )
    assert right >= needed
    assert quick >= needed
