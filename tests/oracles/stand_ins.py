"""Stand-ins for the GPU libraries that an engine imports, so that its own Python runs on a CPU."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Kind(type):
    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return _Kind(name, (_Thing,), {})

    def __getitem__(cls, key):
        return cls


class _Thing(metaclass=_Kind):
    """It can be called, subclassed or used as a decorator, and has every public attribute."""

    def __init__(self, *args, **options):
        pass

    def __call__(self, *args, **options):
        return self

    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        return {"type": "any"}

    def __index__(self):
        return 1

    def __gt__(self, other):
        return True

    def __iter__(self):
        return iter(())

    def __getattr__(self, name):
        return getattr(_Thing, name)


class _Module(ModuleType):
    __version__ = "99.0.0"

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, _Kind(name, (_Thing,), {}))
        return getattr(self, name)


class _Finder:
    def __init__(self, prefixes):
        self._prefixes = prefixes

    def find_spec(self, name, path, target=None):
        if any(name == prefix or name.startswith(prefix + ".") for prefix in self._prefixes):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return _Module(spec.name)

    def exec_module(self, module):
        pass


def stand_in_for(names):
    """Any module at or under these names imports, and has every attribute."""
    sys.meta_path.insert(0, _Finder(names.split()))
