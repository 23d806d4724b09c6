"""One rank of the torchrun test: saves the gradients of a patched model under DDP."""

import sys
from pathlib import Path

import torch
from torch import distributed

import avkern
from small_models import vocoder


def model_and_batch():
    torch.manual_seed(0)
    return vocoder(), torch.randn(4, 2, 64)


def loss(model, batch):
    return model(batch).square().mean()


def main(folder):
    distributed.init_process_group("gloo")
    rank = distributed.get_rank()
    device = f"cuda:{rank % torch.cuda.device_count()}" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.enabled = False  # cuDNN rounds to TF32
    model, batch = model_and_batch()
    assert len(avkern.patch(model).patched) == 2
    wrapped = torch.nn.parallel.DistributedDataParallel(model.to(device))
    # DDP reports a parameter whose gradient it missed only on the second step.
    for _ in range(2):
        wrapped.zero_grad()
        loss(wrapped, batch.chunk(distributed.get_world_size())[rank].to(device)).backward()
    torch.save([parameter.grad.cpu() for parameter in model.parameters()], folder / f"{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
