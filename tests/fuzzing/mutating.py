"""Changes that know nothing of a format."""

import os

CHARACTERS = " \t\n\r\0\x0c\x85\xa0\u2028\ufeff\ud800:*#-+.,=_%()[]{}'\"\\e0129²٣é"


def mutated(items, spares, rng):
    """A list with one item dropped, repeated, moved or replaced by a spare, or cut short."""
    items, kind = list(items), rng.randrange(6)
    at, other = rng.randrange(len(items) + 1), rng.randrange(len(items) + 1)
    if kind == 0:
        del items[at : at + 1]
    elif kind == 1:
        items[at:at] = items[other : other + rng.randrange(1, 4)]
    elif kind == 2:
        del items[at : at + rng.choice((2, 3, 8, len(items)))]
    elif kind == 3:
        items.insert(at, rng.choice(spares))
    else:
        items[at : at + 1] = [rng.choice(spares)]
    return items


def garbled(text, rng):
    return "".join(mutated(text, CHARACTERS, rng))


def overwrite(path, content):
    """Far quicker than `write_bytes`, after which some file systems wait for the disk."""
    file = os.open(path, os.O_WRONLY | os.O_CREAT)
    os.write(file, content)
    os.ftruncate(file, len(content))
    os.close(file)
