"""Patched models in real use: a vocoder from transformers, training, and distributed training."""

import copy
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import avkern
import ddp_worker
from small_models import assert_near, gradients, graph_nodes, vocoder


def test_the_vocoder_of_qwen_omni(device, tmp_path):
    qwen = pytest.importorskip("transformers.models.qwen2_5_omni.modeling_qwen2_5_omni")
    torch.manual_seed(0)
    config = qwen.Qwen2_5OmniBigVGANConfig(
        mel_dim=8,
        upsample_initial_channel=16,
        upsample_rates=[3, 2],
        upsample_kernel_sizes=[7, 4],
        resblock_kernel_sizes=[3],
        resblock_dilation_sizes=[[1, 3, 5]],
    )
    original = qwen.Qwen2_5OmniToken2WavBigVGANModel(config)
    for parameter in original.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    patched = copy.deepcopy(original)
    report = avkern.patch(patched)
    assert (len(report.patched), report.skipped) == (15, {})

    patched.save_pretrained(tmp_path)
    loaded = type(original).from_pretrained(tmp_path)
    assert loaded.state_dict().keys() == original.state_dict().keys()
    assert all(map(torch.equal, loaded.parameters(), original.parameters()))

    mel = torch.randn(2, 8, 25, device=device) - 3
    original, patched = original.to(device), patched.to(device)
    with torch.backends.cudnn.flags(enabled=False):  # cuDNN rounds to TF32
        assert "SinBackward0" not in graph_nodes(patched(mel))
        assert_near(patched(mel), original(mel))
    for ours, theirs in zip(
        *(gradients(model.double(), mel.double()) for model in (patched, original)), strict=True
    ):
        assert_near(ours, theirs, 1e-10)


def test_training_follows_the_unpatched_loss_curve(device):
    curves = []
    for patched in (False, True):
        torch.manual_seed(0)
        model, x = vocoder().to(device), torch.randn(4, 2, 100).to(device)
        optimiser = torch.optim.SGD(model.parameters(), 0.02, momentum=0.5)
        if patched:
            avkern.patch(model)
        losses = []
        with torch.backends.cudnn.flags(enabled=False):
            for _ in range(30):
                loss = (model(x) - x[:, :1, 3:-3] - 1).square().mean()
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                losses.append(loss.item())
        curves.append(torch.tensor(losses))
    assert curves[0][-1] < 0.8 * curves[0][0]
    assert_near(curves[1], curves[0])


@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
@pytest.mark.skipif(sys.platform == "win32", reason="gives Gloo the loopback by its Unix name")
def test_ddp_under_torchrun_gives_the_gradients_of_one_process(tmp_path):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    addresses = ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    subprocess.run(
        [*torchrun, *addresses, Path(ddp_worker.__file__), tmp_path],
        env={**os.environ, "GLOO_SOCKET_IFNAME": loopback},
        check=True,
        timeout=300,
    )

    model, batch = ddp_worker.model_and_batch()
    ddp_worker.loss(model, batch).backward()
    for rank in range(2):
        saved = torch.load(tmp_path / f"{rank}.pt", weights_only=True)
        for ours, parameter in zip(saved, model.parameters(), strict=True):
            assert_near(ours, parameter.grad)
