"""Importing this registers `torch.ops.avkern`, which loading an exported program needs.

The first call on a tensor does so too, as does importing avkern after PyTorch.
"""

import torch

if torch.__version__ < "2.4":  # PyTorch's version compares as a version
    raise ImportError(f"avkern needs PyTorch 2.4 or later, and this is {torch.__version__}")

from avkern.torch import _layer as _layer
from avkern.torch import _transforms as _transforms
