"""Find the user's own Python files that a file imports, without running any of them."""

import ast
import importlib.util
import site
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from sspe.core.data import digest

INSTALLED = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
INSTALLED.append(str(Path(__file__).parents[1]))


@cache
def is_installed(file: str) -> bool:
    """Whether the file belongs to Python, to an installed package or to sspe."""
    return any(Path(file).is_relative_to(folder) for folder in INSTALLED)


def with_imports(files: Iterable[Path]) -> dict[Path, str]:
    """A digest of each of these files and of all that they import, inside functions too."""
    found: dict[Path, str] = {}
    waiting = list(files)
    while waiting:
        if (file := waiting.pop().resolve()) in found or not file.is_file():
            continue
        source = file.read_bytes()
        found[file] = digest(source.hex())
        for level, name in () if is_installed(str(file)) else _imports(source):
            folders = file.parents[level - 1 : level] if level else (file.parent, Path.cwd())
            waiting += module_files(name, folders)
    return found


def module_files(name: str, folders: Iterable[Path] = ()) -> Iterator[Path]:
    """The user's files that importing this name could run, from these folders or `sys.path`."""
    parts, roots = name.split("."), list(folders)
    with suppress(ImportError, ValueError):
        if (spec := importlib.util.find_spec(parts[0])) and spec.submodule_search_locations:
            roots += [Path(folder).parent for folder in spec.submodule_search_locations]
        elif spec and spec.has_location and spec.origin:
            roots.append(Path(spec.origin).parent)
    for place in dict.fromkeys(roots):
        for part in parts:
            place = place / part
            files = Path(f"{place}.py"), place / "__init__.py"
            yield from (file for file in files if file.is_file() and not is_installed(str(file)))


@lru_cache(4096)
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Each imported name, with the number of dots before it."""
    names = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [(0, alias.name) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                prefix = f"{node.module}." if node.module else ""
                names += [(node.level, prefix + alias.name) for alias in node.names]
    return names
