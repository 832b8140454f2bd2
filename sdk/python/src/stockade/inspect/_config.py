"""The configuration of a task whose samples start from a project."""

import os
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

# Inspect changes the current folder, and keeps the configuration in its log for a retry.
RealPath = Annotated[str, BeforeValidator(lambda it: os.path.realpath(os.path.expanduser(it)))]


class StockadeConfig(BaseModel, frozen=True, extra="forbid"):
    """Gives each sample a new fork of a project, which is dropped with the sample."""

    project: RealPath
    "The project's folder. No sample changes it."
    fork_from: str | None = None
    "One of its forks, to start from in place of the real tree."
    policy: RealPath | None = None
    "A policy file."
    share_caches: bool = False
    "Lets samples see what the project's other forks, and so each other, wrote to package caches."
