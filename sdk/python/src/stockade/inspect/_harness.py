"""What an evaluation's own process has, and its samples must not see."""

import importlib.util
import os
import sys
from collections.abc import Iterable
from pathlib import Path

# Commands may read all of /opt, where data sets lie beside toolchains.
ADD_ONS = Path("/opt")
# A harness may run in or above one of these, which no sample could do without.
NEEDED = ("/etc", "/tmp", "/usr/bin", "/usr/lib", "/usr/local/bin", "/usr/share", "/var/tmp", "~")
# They carry data sets, also where they are installed outside a virtualenv.
PACKAGES = ("inspect_ai", "inspect_evals")
# These lead to the harness's packages, of which pip and uv keep copies.
VARIABLES = (
    *("VIRTUAL_ENV", "VIRTUAL_ENV_PROMPT", "PYTHONPATH", "CONDA_PREFIX", "CONDA_DEFAULT_ENV"),
    *("PIP_CACHE_DIR", "UV_CACHE_DIR", "XDG_CACHE_HOME"),
)


def folders(more: Iterable[str]) -> list[Path]:
    """Its virtualenv or conda environment, its packages, and the folders that it runs from."""
    base = Path(sys.base_prefix).resolve()
    is_environment = sys.prefix != sys.base_prefix or (base / "conda-meta").is_dir()
    specs = filter(None, map(importlib.util.find_spec, PACKAGES))
    names = [
        os.getcwd(),
        *([sys.prefix] if is_environment else []),
        *(folder for spec in specs for folder in spec.submodule_search_locations or []),
        *(it for it in sys.path if not Path(it).resolve().is_relative_to(base)),
        *more,
    ]
    needed = [Path(it).expanduser().resolve() for it in NEEDED]
    found = {Path(it).resolve() for it in names if os.path.isdir(it)}
    return sorted(it for it in found if not _holds_any(it, needed))


def environment(hidden: list[Path]) -> dict[str, str]:
    """The harness's variables, without those that lead into its folders."""
    env = {name: value for name, value in os.environ.items() if name not in VARIABLES}
    path = [it for it in os.get_exec_path() if os.path.isabs(it)]
    kept = [it for it in path if not any(_holds_any(root, [Path(it).resolve()]) for root in hidden)]
    return env | {"PATH": os.pathsep.join(kept) or os.defpath}


def add_ons(env: dict[str, str]) -> list[Path]:
    """What /opt holds beside the toolchains on PATH."""
    programs = [Path(it).resolve() for it in os.get_exec_path(env)]
    return [it for it in ADD_ONS.glob("*") if not _holds_any(it.resolve(), programs)]


def _holds_any(folder: Path, paths: list[Path]) -> bool:
    return any(it.is_relative_to(folder) for it in paths)
