"""A feature of the history in words, for people who have not read the spec language."""

import ast

_LONGEST_SPEC = 60
_SIGNS = {ast.Eq: "=", ast.NotEq: "≠", ast.Lt: "<", ast.LtE: "≤", ast.Gt: ">", ast.GtE: "≥"}


def parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def binned(subject: str, edges: list[str], place: int) -> str:
    if place == len(edges):
        return f"{subject} ≥ {edges[-1]}"
    return f"{edges[place - 1]} ≤ " * (place > 0) + f"{subject} < {edges[place]}"


def edges_of(node: ast.expr) -> list[str] | None:
    match node:
        case ast.Call(ast.Name("bins"), [_, ast.List(edges)]):
            return [ast.unparse(edge) for edge in edges]
        case ast.Call(ast.Name("lag" | "first" | "last"), [inner, *_]):
            return edges_of(inner)
    return None


def bare(node: ast.expr) -> str:
    """With no "previous" before an action or a reward."""
    is_source = not isinstance(node, ast.Call) or ast.unparse(node).startswith("bins(")
    return subject_of(node).removeprefix("previous " if is_source else "")


def condition(node: ast.expr, is_bare: bool = False) -> str:
    match node:
        case ast.Compare(left, [sign], [right]) if type(sign) in _SIGNS:
            subject, edges = bare(left) if is_bare else subject_of(left), edges_of(left)
            value = right.value if isinstance(right, ast.Constant) else subject_of(right)
            if edges is None:
                return f"{subject} {_SIGNS[type(sign)]} {value!s}"
            if isinstance(value, int) and 0 <= value <= len(edges):
                match sign:
                    case ast.Eq():
                        return binned(subject, edges, value)
                    case ast.NotEq():
                        return f"not {binned(subject, edges, value)}"
                    case ast.Lt() | ast.GtE() if value:
                        return f"{subject} {_SIGNS[type(sign)]} {edges[value - 1]}"
    return _as_written(node)


def subject_of(node: ast.expr, back: int = 0) -> str:
    """`back` is the lag so far. A state's `action` and `reward` are those of the row before."""
    match node:
        case ast.Call(ast.Name("bins"), [inner, ast.List()]):
            return subject_of(inner, back)
        case ast.Call(ast.Name("lag"), [inner, ast.Constant(int(steps))]):
            return subject_of(inner, back + steps)
        case ast.Subscript(ast.Name("obs" | "action" as source), ast.Constant(str(name))):
            back += source == "action"
        case ast.Name("action" | "reward" as name):
            back += 1
        case _:
            name = _summary(node)
    return name if not back else f"previous {name}" if back == 1 else f"{name} {back} rows back"


def _summary(node: ast.expr) -> str:
    match node:
        case ast.Name("clock"):
            return "steps so far"
        case ast.Compare():
            return f"({condition(node)})"
        case ast.Call(ast.Name("first"), [inner]):
            return f"first {bare(inner)}"
        case ast.Call(ast.Name("last"), [inner], [ast.keyword("where", event)]):
            return f"(last {bare(inner)} when {condition(event, _is_one_row(inner, event))})"
        case ast.Call(ast.Name("count"), [event]):
            return f"(times so far that {condition(event, is_bare=True)})"
        case ast.Call(ast.Name("total"), [inner]) if edges_of(inner) is None:
            return f"total {bare(inner)} so far"
        case ast.Call(ast.Name("min"), [inner, ast.Constant(ceiling)]):
            return f"{subject_of(inner)}, up to {ceiling!s}"
        case ast.Call(ast.Name("stack" | "queue" as kind), [inner, _], rules):
            when = ", ".join(f"{rule.arg} when {condition(rule.value)}" for rule in rules)
            return f"(next in a {kind} of {bare(inner)}, {when})"
        case ast.BinOp(
            ast.Name("clock"),
            ast.Sub(),
            ast.Call(ast.Name("last"), [ast.Name("clock")], [ast.keyword("where", event)]),
        ):
            return f"(steps since {condition(event, is_bare=True)})"
        case ast.BinOp(left, ast.Sub() | ast.Mod() as sign, right) if edges_of(left) is None:
            word = "minus" if isinstance(sign, ast.Sub) else "modulo"
            return f"({subject_of(left)} {word} {subject_of(right)})"
    return _as_written(node)


def _is_one_row(value: ast.expr, event: ast.expr) -> bool:
    """Whether both are of the row before, or both of this one."""
    if not isinstance(event, ast.Compare):
        return False
    return (bare(value) == subject_of(value)) == (bare(event.left) == subject_of(event.left))


def _as_written(node: ast.expr) -> str:
    text = ast.unparse(node)
    return text if len(text) <= _LONGEST_SPEC else f"{text[:_LONGEST_SPEC]}…"
