"""Tell the user what to install when a prediction-only installation lacks a dependency."""

from importlib.util import find_spec

EVERYTHING = "pip install ."
FILES = 'pip install "./serving[files]"'


def has(module: str) -> bool:
    """Return whether a top-level module can be imported, without importing it."""
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def lacking(purpose: str, modules: list[str], remedy: str = EVERYTHING) -> str:
    """Return the message that `purpose` needs the absent `modules`, with the command to run."""
    where = " in an environment without dubito-serve" if remedy == EVERYTHING else ""
    return (
        f"{purpose} needs {' and '.join(modules)}, which this installation lacks. "
        f"Run this from dubito's source folder{where}: {remedy}"
    )


def require(purpose: str, *modules: str, remedy: str = EVERYTHING) -> None:
    """Raise `ModuleNotFoundError`, with the command to run, if any of the modules is absent."""
    if absent := [module for module in modules if not has(module)]:
        raise ModuleNotFoundError(lacking(purpose, absent, remedy))
