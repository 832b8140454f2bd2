"""A sandbox for the commands that AI agents run.

with Client() as client, client.open("/srv/app", approval="allow") as session:
    print(session.exec("make test")["stdout"]["text"])

`stockade.protocol` has the type of everything that is sent and received.
"""

from ._async import AsyncClient, AsyncJob, AsyncSession
from ._errors import Disconnected, StockadeError
from ._server import binary
from ._sync import Client, Job, Session

__all__ = [
    "AsyncClient",
    "AsyncJob",
    "AsyncSession",
    "Client",
    "Disconnected",
    "Job",
    "Session",
    "StockadeError",
    "binary",
]
