from goldens import both, draw


def cases():
    for op in ("costvol", "correlation"):
        for radius, height in ((1, 4), (4, 2)):
            inputs = {name: draw(1, 2, height, 3, step=1) for name in ("one", "two")}
            both(op, f"C=2 H={height} W=3 radius={radius}", inputs, list(inputs), radius=radius)
    inputs = {name: draw(1, 2, 4, 5) for name in ("one", "two")}
    spec = "C=2 H=4 W=5 radius=1 dilation=2"
    both("correlation", spec, inputs, list(inputs), radius=1, dilation=2)
