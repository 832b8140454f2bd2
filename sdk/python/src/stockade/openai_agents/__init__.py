"""Stockade for the OpenAI Agents SDK.

A `SandboxAgent` takes `SandboxRunConfig(client=StockadeSandboxClient())`, and any other agent
`ShellTool(executor=StockadeExecutor(session))`.
"""

from ._client import StockadeSandboxClient, StockadeSandboxClientOptions
from ._executor import StockadeExecutor
from ._session import StockadeSandboxSession, StockadeSandboxSessionState

__all__ = [
    "StockadeExecutor",
    "StockadeSandboxClient",
    "StockadeSandboxClientOptions",
    "StockadeSandboxSession",
    "StockadeSandboxSessionState",
]
