"""True distances between neural representations, and the analyses that distances allow."""

from lazy_loader import attach_stub as _attach_stub

from shapemetrics.support.moved import register_gone_modules as _register_gone_modules

_register_gone_modules()

# The names are in __init__.pyi. Each loads on first use, so nobody waits for a part that they do not need.
__getattr__, __dir__, __all__ = _attach_stub(__name__, __file__)
