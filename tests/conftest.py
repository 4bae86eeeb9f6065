import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def commit_every_step(monkeypatch):
    for name, value in {
        "ROUND_SECONDS": (0, 0),
        "COMMIT_SECONDS": (0, 0),
        "COMMIT_SHARE": 1e9,
    }.items():
        monkeypatch.setattr(f"dawf.runner.loop.{name}", value)
