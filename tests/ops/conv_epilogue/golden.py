from goldens import draw, write
from ops import definitions


def cases():
    inputs = {"input": draw(1, 3, 2, 4), "bias": draw(3), "gain": draw(3), "skip": draw(1, 3, 2, 4)}
    output = definitions.conv_epilogue(*inputs.values(), 0.25)
    write("conv_epilogue", "C=3 H=2 W=4 slope=0.25", **inputs, output=output)
    inputs["slopes"] = draw(3)
    output = definitions.conv_epilogue(*inputs.values())
    write("conv_epilogue", "C=3 H=2 W=4 slope=0 slopes=1", **inputs, output=output)
