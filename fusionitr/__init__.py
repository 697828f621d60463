"""Treatment rules when there are many treatments.

The public names are listed in ``__init__.pyi`` and imported on first use, so that the command
line starts without the numerical libraries.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
