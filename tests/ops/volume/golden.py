from goldens import both, draw


def cases():
    for op in ("costvol", "correlation"):
        for radius, height in ((1, 4), (4, 2)):
            inputs = {name: draw(1, 2, height, 3, step=1) for name in ("one", "two")}
            both(op, f"C=2 H={height} W=3 radius={radius}", inputs, list(inputs), radius=radius)
