"""Seeded inputs for the package's own parsers. Run `python -m tests.fuzzing --help`.

Each module has `make(rng)`, which gives an input, and `use(input, rng, path)`, which reads it and
puts the result to work. `path` is a file that it may write. `use` may raise only `InputError`.
"""

import random
from importlib import import_module

from nonmarkov.errors import InputError

PARSERS = ("pomdp", "specs", "agents")


def is_accepted(parser, seed, path):
    """Any other error than a refusal passes through, with the input in a note."""
    module, rng = import_module(f"{__name__}.{parser}"), random.Random(seed)
    given = module.make(rng)
    try:
        module.use(given, rng, path)
    except InputError:
        return False
    except Exception as error:
        error.add_note(f"{parser}, seed {seed}: {given!r:.2000}")
        raise
    return True
