from goldens import draw, write
from ops import definitions


def cases():
    inputs = {"one": draw(1, 2, 3, 4), "two": draw(1, 2, 3, 4)}
    inputs |= {"flow": draw(1, 4, 3, 4, step=1 / 4), "logit": draw(1, 1, 3, 4)}
    write("warp_blend", "C=2 H=3 W=4", **inputs, output=definitions.warp_blend(**inputs))
