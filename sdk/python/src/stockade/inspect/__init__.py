"""An Inspect sandbox provider: `Task(sandbox="stockade")`, or `("stockade", "policy.toml")`.

With a `StockadeConfig`, each sample starts from a fork of a project.
"""

from ._config import StockadeConfig
from ._environment import StockadeSandboxEnvironment

__all__ = ["StockadeConfig", "StockadeSandboxEnvironment"]
