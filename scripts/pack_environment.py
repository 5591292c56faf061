"""Pack trustrec and its dependencies for executors that have only Python, and print the path.

    python scripts/pack_environment.py [ARCHIVE.tar.gz]

The packages are copied from the Python that runs this, so the executors get the driver's exact
versions and nothing is downloaded. They need the same system and minor version of Python. Without
ARCHIVE, the result goes to the user's cache folder and is reused while nothing has changed.
"""

import hashlib
import io
import os
import sys
import tarfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

import trustrec_spark

PACKAGE = Path(trustrec_spark.__file__).parent
# Extras that a driver in cluster mode may need. They are packed where they are installed.
EXTRAS = ("psycopg", "psycopg-binary", "mlflow-skinny")
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# Where venv-pack and conda-pack put an interpreter, so that all three are shipped alike.
LAUNCHER = f"""#!/bin/sh
PYTHONPATH="$(cd "$(dirname "$0")/../packages" && pwd)${{PYTHONPATH:+:$PYTHONPATH}}"
export PYTHONPATH
exec "$(command -v python{VERSION} || echo python3)" "$@"
""".encode()


def requirements(distribution):
    needs = map(Requirement, distribution.requires or [])
    return [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]


def dependencies():
    found = {}
    wanted = requirements(metadata.distribution("trustrec-spark"))
    wanted += [name for name in EXTRAS if any(metadata.distributions(name=name))]
    while wanted:
        distribution = metadata.distribution(wanted.pop())
        if distribution.name not in found:
            found[distribution.name] = distribution
            wanted += requirements(distribution)
    return [found[name] for name in sorted(found)]


def cached_path(distributions):
    state = hashlib.sha256(LAUNCHER)
    state.update(repr([(found.name, found.version) for found in distributions]).encode())
    for file in sorted(PACKAGE.rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            state.update(file.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trustrec")
    return cache / f"environment-{state.hexdigest()[:12]}.tar.gz"


def pack(distributions, archive):
    archive.parent.mkdir(parents=True, exist_ok=True)
    draft = archive.with_name(f".{archive.name}.{os.getpid()}")
    with tarfile.open(draft, "w:gz", compresslevel=1, dereference=True) as tar:
        launcher = tarfile.TarInfo("bin/python")
        launcher.size, launcher.mode = len(LAUNCHER), 0o755
        tar.addfile(launcher, io.BytesIO(LAUNCHER))
        tar.add(PACKAGE, f"packages/{PACKAGE.name}")
        for distribution in distributions:
            for file in distribution.files:
                if file.parts[0] != ".." and file.locate().exists():  # ".." are its commands
                    tar.add(file.locate(), f"packages/{file}")
    draft.replace(archive)


def main():
    distributions = dependencies()
    archive = Path(sys.argv[1]) if sys.argv[1:] else cached_path(distributions)
    if sys.argv[1:] or not archive.exists():
        print(f"Packing the Python environment into {archive}", file=sys.stderr)
        pack(distributions, archive)
    print(archive.resolve())


if __name__ == "__main__":
    main()
