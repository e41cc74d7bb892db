"""Run folders, checkpoints and users' files."""

import lazy_loader

# The names are listed in the stub beside this file, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
