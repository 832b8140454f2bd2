"""An Inspect sandbox provider: `Task(sandbox="stockade")`, or `("stockade", "policy.toml")`."""

from ._environment import StockadeSandboxEnvironment

__all__ = ["StockadeSandboxEnvironment"]
