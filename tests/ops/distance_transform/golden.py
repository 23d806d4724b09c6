import torch

from goldens import draw, write
from ops import definitions


def cases():
    mask = torch.stack([(draw(5, 7) > 1).double(), draw(5, 7, scale=0.5), draw(5, 7) * 0])
    write(
        "distance_transform", "N=3 H=5 W=7", mask=mask, output=definitions.distance_transform(mask)
    )
