"""Speaker diarization corpora: audio, reference annotations, and their file formats."""

import lazy_loader

# The names in __init__.pyi are imported on first use, which keeps start-up fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
