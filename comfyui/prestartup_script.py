"""ComfyUI runs this before it imports PyTorch or any node pack."""

import sys
from pathlib import Path

# This file is in no package, and __init__.py must find the same modules.
sys.path.append(str(Path(__file__).parent))

from avkern_comfyui import packs

packs.watch()
