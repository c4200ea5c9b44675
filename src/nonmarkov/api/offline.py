"""`check`, `discover`, `learn`, `solve` and `evaluate` on a log."""

from typing import Any, NoReturn

from nonmarkov.errors import InputError
from nonmarkov.processes.log import Log


def _refuse(log: Log, *arguments: Any, **settings: Any) -> NoReturn:
    raise InputError("a Log can be sequentialized, but nothing can be learned from one")


learn_from_log = solve_log = evaluate_on_log = _refuse
