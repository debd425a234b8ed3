"""Fine-tune small models to write or translate code.

The names in `__all__`, here and in `sagkit.trainers`, `sagkit.crawlers` and `sagkit.cards`, are the public interface.
Those here are listed in `__init__.pyi` and imported on first use, so that importing sagkit does not load torch.
"""

from importlib import metadata

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = metadata.version("sagkit")
