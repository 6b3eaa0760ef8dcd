"""Say what to install, where the package was installed only to predict."""

from importlib.util import find_spec

EVERYTHING = "pip install ."
FILES = 'pip install "./serving[files]"'


def has(module: str) -> bool:
    """Whether a top-level module can be imported, without importing it."""
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def lacking(purpose: str, modules: list[str], remedy: str = EVERYTHING) -> str:
    where = " in an environment without dubito-serve" if remedy == EVERYTHING else ""
    return (
        f"{purpose} needs {' and '.join(modules)}, which this installation lacks. "
        f"Run this from dubito's source folder{where}: {remedy}"
    )


def require(purpose: str, *modules: str, remedy: str = EVERYTHING) -> None:
    if absent := [module for module in modules if not has(module)]:
        raise ModuleNotFoundError(lacking(purpose, absent, remedy))
