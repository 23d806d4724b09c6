import torch

from goldens import both, draw


def cases():
    op = "alias_free_snake"
    for length in (1, 2, 5, 14):
        inputs = {"input": draw(2, 2, length), "alpha": draw(2), "beta": draw(2)}
        filters = {"up": draw(12, scale=0.3), "down": draw(12, scale=0.3)}
        both(op, f"N=2 C=2 T={length}", inputs | filters, list(inputs))
    plain = {"input": draw(1, 2, 9), "alpha": torch.tensor([-0.75, 1.5], dtype=torch.float64)}
    for linear in (0, 1):
        spec = f"C=2 T=9 beta=0 up=0 down=0 linear_scale={linear}"
        both(op, spec, plain, list(plain), logscale=not linear)
    for causal, name in ((1, "down"), (2, "both")):
        inputs = {"input": draw(1, 2, 14), "alpha": draw(2), "beta": draw(2)}
        both(op, f"C=2 T=14 causal={causal}", inputs | filters, list(inputs), causal=name)
