import torch

from goldens import both, draw


def cases():
    for mode, eps in ((0, 0), (1, 0), (2, 1), (3, 2), (3, 0)):
        inputs = {"input": draw(1, 2, 3, 4), "flow": draw(1, 2, 3, 4, step=1 / 4)}
        inputs["flow"][0, :, 1, 1:3] = torch.tensor([[torch.nan, 1e30], [0, 0]])
        if mode >= 2:
            inputs["metric"] = draw(1, 1, 3, 4) + 1
        names = {
            "mode": ("sum", "avg", "linear", "soft")[mode],
            "eps": ("add", "zero", "clip")[eps],
        }
        spec = f"C=2 H=3 W=4 mode={mode} eps={eps} metric={int(mode >= 2)}"
        both("softsplat", spec, inputs, list(inputs), **names)
