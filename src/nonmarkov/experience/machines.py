def automata(selector, seen, deadline): return []
