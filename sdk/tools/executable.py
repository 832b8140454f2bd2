"""The binary that a package carries, and the platform that it runs on."""

import json
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ELF_MACHINES = {62: ("x86_64", "x64"), 183: ("aarch64", "arm64")}
MACH_MACHINES = {0x01000007: ("10_12_x86_64", "x64"), 0x0100000C: ("11_0_arm64", "arm64")}
PT_INTERP = 3


@dataclass
class Platform:
    wheel_tag: str
    node_os: str
    node_cpu: str


WINDOWS = Platform("win_amd64.win_arm64", "win32", "any")
# Has the wheel built for Windows.
FOR_WINDOWS = "STOCKADE_WHEEL_FOR_WINDOWS"


def build(profile: str) -> Path:
    cargo = ["cargo", "build", "--locked", "-p", "stockade-cli", "--profile", profile]
    lines = subprocess.check_output([*cargo, "--message-format=json-render-diagnostics"], cwd=ROOT)
    built = (json.loads(line).get("executable") for line in lines.splitlines())
    return Path(next(filter(None, built)))


def platform_of(binary: Path) -> Platform:
    """Read from the file, since it may have been built for another machine."""
    with binary.open("rb") as file:
        head = file.read(4096).ljust(4096, b"\0")
    if head.startswith(b"\xcf\xfa\xed\xfe"):
        if machine := MACH_MACHINES.get(struct.unpack_from("<I", head, 4)[0]):
            return Platform(f"macosx_{machine[0]}", "darwin", machine[1])
    elif head.startswith(b"\x7fELF\x02\x01"):
        if machine := ELF_MACHINES.get(struct.unpack_from("<H", head, 18)[0]):
            start, size, count = struct.unpack_from("<Q14xHH", head, 32)
            segments = [struct.unpack_from("<I", head, start + n * size)[0] for n in range(count)]
            # Only a static binary is sure to run whatever the host's C library.
            systems = ["linux"] if PT_INTERP in segments else ["manylinux_2_17", "musllinux_1_1"]
            return Platform(".".join(f"{it}_{machine[0]}" for it in systems), "linux", machine[1])
    raise ValueError(f"{binary} is not a program for Linux or macOS on x86-64 or ARM64")
