from goldens import both, draw


def cases():
    inputs = {
        "input": draw(2, 2, 5, 7),
        "vertical": draw(2, 3, 2, 3),
        "horizontal": draw(2, 4, 2, 3),
    }
    both("sepconv", "N=2 C=2 H=2 W=3 I=3 J=4 margin=1", inputs, list(inputs))
