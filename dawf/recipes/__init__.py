"""Ready-made priors and inverse problems for the built-in models."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["chemotaxis", "flow"])
