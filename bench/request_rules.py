"""What request rules cost, against a grant of the whole host, with nginx on loopback."""

import base64
import hashlib
import io
import json
import random
import tarfile
from pathlib import Path

from harness import Argv, Harness, row
from network import curl, medians, server

PACKAGES = 500
CERTIFICATE = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
    "-out cert.pem -subj /CN=test -addext subjectAltName=DNS:api.test"
)
CA_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
ADDRESS = ["--add-host", "api.test=127.0.0.1"]


def package(name: str, seeded: random.Random) -> bytes:
    """Up to twenty files of up to 32 KiB, which pack to about half."""
    files = {"package.json": json.dumps({"name": name, "version": "1.0.0"})}
    for index in range(seeded.randrange(1, 20)):
        files[f"{index}.js"] = seeded.randbytes(1 << seeded.randrange(7, 15)).hex()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return packed.getvalue()


def npm_project(harness: Harness, www: Path, registry: str) -> Path:
    project, seeded = harness.root / "home/npm-project", random.Random(1)
    project.mkdir()
    manifest = {"dependencies": {f"p{index}": "1.0.0" for index in range(PACKAGES)}}
    locked: dict[str, object] = {"": manifest}
    for name in manifest["dependencies"]:
        archive = package(name, seeded)
        (www / f"{name}.tgz").write_bytes(archive)
        digest = base64.b64encode(hashlib.sha512(archive).digest()).decode()
        locked[f"node_modules/{name}"] = {
            "version": "1.0.0",
            "resolved": f"{registry}/{name}.tgz",
            "integrity": f"sha512-{digest}",
        }
    lock = {"lockfileVersion": 3, "packages": locked}
    (project / "package.json").write_text(json.dumps(manifest))
    (project / "package-lock.json").write_text(json.dumps(lock))
    return project


def npm_ci(harness: Harness, www: Path, port: int) -> None:
    harness.env["npm_config_registry"] = registry = f"https://api.test:{port}"
    project = npm_project(harness, www, registry)
    install = ["npm", "ci", "--no-audit", "--no-update-notifier", "--cache=/tmp/empty"]
    # A `cafile` in the machine's own settings would leave the server's certificate out.
    flags = [*ADDRESS, f"--env=npm_config_cafile={harness.root}/cert.pem", "--allow-host"]
    commands = [harness.stockade(*install, flags=[*flags, it]) for it in ("@npm:read", "@npm")]
    read, whole = harness.compare(commands, project, runs=1, rounds=9)
    name = f"npm ci of {PACKAGES} packages, @npm:read / @npm"
    row(name, read / whole, 1.15, "x", f"{read:.0f} ms, {whole:.0f} ms")
    del harness.env["npm_config_registry"]


def judged_and_whole(harness: Harness, port: int, command: Argv, rounds: int) -> list[float]:
    grants = [f"--allow-request=GET api.test:{port}/*", f"--allow-host=api.test:{port}"]
    commands = {it: harness.stockade(*command, flags=[*ADDRESS, it]) for it in grants}
    return list(medians(harness, commands, rounds).values())


def transfers(harness: Harness, port: int, scheme: str, version: str) -> None:
    url, way = f"{scheme}://api.test:{port}", f"{scheme} {version}"
    small = curl(f"{url}/small?[1-900]", f"--http{version}")
    judged, whole = (1000 * it for it in judged_and_whole(harness, port, small, rounds=7))
    row(f"added to a request, {way}", judged - whole, 0.3, " ms", f"from {whole:.2f} ms")
    large = curl(f"{url}/large", f"--http{version}")
    judged, whole = judged_and_whole(harness, port, large, rounds=3)
    row(f"1 GiB, {way} / whole host", judged / whole, 2, "x", f"{judged:.2f} s, {whole:.2f} s")


def request_rules(harness: Harness) -> None:
    with server(harness, "plain") as port:
        transfers(harness, port, "http", "1.1")
    harness.call(CERTIFICATE.split(), harness.root)
    for name in CA_VARIABLES:
        harness.env[name] = str(harness.root / "cert.pem")
    tls = " ssl http2; ssl_certificate ../cert.pem; ssl_certificate_key ../key.pem"
    with server(harness, "secure", tls) as port:
        for version in ("1.1", "2"):
            transfers(harness, port, "https", version)
        npm_ci(harness, harness.root / "secure", port)
    for name in CA_VARIABLES:
        del harness.env[name]
