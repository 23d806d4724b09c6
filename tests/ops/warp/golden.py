from goldens import both, draw


def cases():
    for padding, name in enumerate(("border", "zeros")):
        inputs = {"input": draw(1, 2, 3, 4), "flow": draw(1, 2, 3, 4, scale=1.5, step=1 / 2)}
        both("warp", f"C=2 H=3 W=4 padding={padding}", inputs, list(inputs), padding=name)
