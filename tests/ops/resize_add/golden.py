from goldens import draw, write
from ops import definitions


def cases():
    base, x = draw(1, 2, 5, 3), draw(1, 2, 2, 7)
    output = definitions.resize_add(base, x, -1.5)
    write("resize_add", "C=2 H=5 W=3 Y=2 X=7 gain=-1.5", base=base, input=x, output=output)
