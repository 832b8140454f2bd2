"""Puts the binary in the wheel: $STOCKADE_BINARY, or else a release build.

The wheel for Windows has none, since its server is installed in WSL.
"""

import os
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleBinary(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        sys.path.insert(0, str(Path(self.root).parent / "tools"))
        from executable import FOR_WINDOWS, ROOT, WINDOWS, build, platform_of

        build_data["pure_python"] = False
        build_data["extra_metadata"] = {str(it): it.name for it in ROOT.glob("LICENSE-*")}
        if sys.platform == "win32" or os.environ.get(FOR_WINDOWS):
            build_data["tag"] = f"py3-none-{WINDOWS.wheel_tag}"
            return
        binary = Path(os.environ.get("STOCKADE_BINARY") or build("release"))
        build_data["tag"] = f"py3-none-{platform_of(binary).wheel_tag}"
        # As a script it lands on the PATH, and starts without Python.
        build_data["shared_scripts"] = {str(binary): "stockade"}
