"""Users' text, made safe to show. It loads nothing, so that `--help` stays quick."""


def inert(text: str) -> str:
    """With control characters spelled out, so that they cannot steer a terminal or reorder text."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def inert_lines(text: str) -> str:
    return "\n".join(map(inert, text.split("\n")))
