"""Objects named as `file.py:name`. This runs the user's file, as `python file.py` would."""

import importlib.util
import sys
import traceback
from pathlib import Path
from typing import Any

from nonmarkov.errors import InputError, suggestion


def names_python_object(source: str) -> bool:
    file, _, name = source.rpartition(":")
    return file.endswith(".py") and name.isidentifier()


def python_object(source: str) -> Any:
    file, _, name = source.rpartition(":")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"{file}: no such file")
    spec = importlib.util.spec_from_file_location(f"_user_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise InputError(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))
    if not hasattr(module, name):
        public = (known for known in vars(module) if not known.startswith("_"))
        raise InputError(f"{file} defines no {name!r}. {suggestion(name, public)}")
    return getattr(module, name)
