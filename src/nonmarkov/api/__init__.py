"""The public functions. They resolve sources and state specs, then call the layers below."""
