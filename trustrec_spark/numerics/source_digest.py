"""A digest of a module's source and of all that it imports from its own package."""

import ast
import hashlib
import sys
from functools import cache
from importlib.util import resolve_name
from typing import Any


def digest_of(module: str) -> str:
    """The module may still be loading, but it must be past its imports."""
    sources, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in sources and name in sys.modules:
            sources[name], imported = _read(name)
            waiting += imported
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


@cache
def _read(name: str) -> tuple[bytes, list[str]]:
    """The hash of one source, and the names that it imports, of which some are modules."""
    module: Any = sys.modules[name]
    source = module.__loader__.get_source(name) or ""  # this also reads from a zip
    imported = []
    for statement in ast.parse(source).body:
        # A kernel sees only its module's globals, which imports in functions do not set.
        for node in () if isinstance(statement, ast.FunctionDef) else ast.walk(statement):
            if isinstance(node, ast.Import):
                imported += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), module.__package__)
                imported += [origin, *(f"{origin}.{alias.name}" for alias in node.names)]
    package = name.partition(".")[0]
    ours = [each for each in imported if each.partition(".")[0] == package]
    return hashlib.sha256(source.encode()).digest(), ours
