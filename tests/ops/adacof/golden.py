from goldens import both, draw


def cases():
    inputs = {"input": draw(1, 2, 4, 5), "weight": draw(1, 4, 2, 3)}
    inputs |= {name: draw(1, 4, 2, 3, scale=2, step=1 / 4) for name in ("offset_y", "offset_x")}
    both("adacof", "C=2 H=2 W=3 side=2 dilation=2", inputs, list(inputs), dilation=2)
