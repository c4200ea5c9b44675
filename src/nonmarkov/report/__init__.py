"""Views of a result: text, JSON, files and figures."""
