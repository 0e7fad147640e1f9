"""A pytest plugin with the set-up that numba-cuda's tests need, and that its wheel leaves out."""

import importlib
from pathlib import Path
from types import ModuleType

import pytest


class Module(pytest.Module):
    """The files lie under `numba_cuda`, but work only under the names that they have in `numba.cuda`."""

    def _getobj(self) -> ModuleType:
        below = self.path.with_suffix("").as_posix().rsplit("/numba_cuda/", 1)[1]
        return importlib.import_module(below.replace("/", "."))


def pytest_pycollect_makemodule(module_path: Path, parent: pytest.Collector) -> pytest.Module:
    return Module.from_parent(parent, path=module_path)


@pytest.fixture(scope="class")
def initialize_from_pytest_config(request: pytest.FixtureRequest) -> None:
    request.cls._dump_failed_filechecks = False
