"""avkern for ComfyUI. It adds no nodes: it speeds up models as other nodes load them."""

import sys
from pathlib import Path

if str(Path(__file__).parent) not in sys.path:  # a host that runs no prestartup scripts
    sys.path.append(str(Path(__file__).parent))

from avkern_comfyui import loaders, packs

packs.watch()
loaders.wrap()

NODE_CLASS_MAPPINGS: dict[str, type] = {}
