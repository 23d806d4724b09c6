"""Writes seeded checkpoints and inputs, in a process of its own.

    seed.py FOLDER WIDTH HEIGHT FRAMES TAGGED

With TAGGED 1, the interpolation pack's checkpoints say that they come from a GPU, as real ones do.
ComfyUI must be on `sys.path`, and so may the two packs be. Every file that a workflow names is
written, so that no node tries to download one.
"""

import importlib
import importlib.util
import itertools
import os
import sys
import types
import wave
from pathlib import Path

import av
import torch
from comfy.cli_args import args
from safetensors.torch import save_file

args.cpu = not torch.cuda.is_available()  # before ComfyUI looks for a device

import networks

FOLDER, RATE = Path(sys.argv[1]), 24000


def place(name):
    (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
    return FOLDER / name


def save(model, name):
    save_file({key: x.cpu().clone() for key, x in model.state_dict().items()}, place(name))


def clip(width, height, count):
    first, second = (x[0] for x in networks.frames((height, width)))
    with av.open(place("input/clip.mp4"), "w") as file:
        stream = file.add_stream("h264", 24, {"crf": "12"}, width=width, height=height)
        for index in range(count):
            picture = (second if index % 2 else first).roll(index // 2 * 4, 2)
            levels = (picture * 255).round().byte().permute(1, 2, 0).contiguous().numpy()
            file.mux(stream.encode(av.VideoFrame.from_ndarray(levels, format="rgb24")))
        file.mux(stream.encode())


def sound():
    """A minute of a clip that repeats."""
    speech = Path(os.environ.get("AVK_TEST_DATA", ""), "libritts_24k.wav")
    if speech.exists():
        with wave.open(str(speech)) as file:
            samples = file.readframes(file.getnframes())
    else:
        chirp = torch.linspace(0, 300, 6 * RATE).square().mul(0.2).sin() * 8000
        samples = chirp.short().numpy().tobytes()
    with wave.open(str(place("input/sound.wav")), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(bytes(itertools.islice(itertools.cycle(samples), 60 * RATE * 2)))


def audio_vae(model, name):
    """ComfyUI's layers leave their weights as they were allocated."""
    for key, weight in model.named_parameters():
        if key.endswith(("alpha", "beta", "bias")):
            weight.normal_(0, 0.3 if weight.ndim == 1 and not key.endswith("bias") else 0.02)
        elif weight.ndim > 1:
            weight.normal_(0, 0.6 * weight[0].numel() ** -0.5)
        else:
            weight.fill_(1)
    for key, buffer in model.named_buffers():
        if key.endswith(("data_mean", "data_std", "mel_basis", "hann_window")):
            buffer.uniform_(0.01, 0.1)
    save(model, f"models/vae/{name}.safetensors")


def comfyui():
    from comfy.ldm.audio.autoencoder import AudioOobleckVAE
    from comfy.ldm.mmaudio.vae.autoencoder import AudioAutoencoder

    save(networks.comfyui_rife().model, "models/frame_interpolation/rife.safetensors")
    save(networks.comfyui_film().model, "models/frame_interpolation/film.safetensors")
    save(networks.raft().model, "models/optical_flow/raft.safetensors")
    audio_vae(AudioOobleckVAE(), "oobleck")
    audio_vae(AudioAutoencoder(mode="16k"), "mmaudio")


def frame_interpolation():
    if int(sys.argv[5]):
        torch.serialization.register_package(0, lambda _: "cuda:0", lambda *_: None)
    for name, weights in {
        "rife/rife49.pth": networks.node_pack_rife("4.7").model.state_dict(),
        "ifrnet/IFRNet_S_Vimeo90K.pth": networks.ifrnet().model.state_dict(),
        "amt/amt-s.pth": {"state_dict": networks.amt().model.state_dict()},
        "m2m/M2M.pth": networks.m2m().model.state_dict(),
        "sepconv/sepconv.pth": networks.sepconv().model.state_dict(),
    }.items():
        torch.save(weights, place(f"ckpts/{name}"))


def gimm():
    import yaml
    from omegaconf import OmegaConf

    from avkern.compat import vfi

    root = Path(importlib.util.find_spec("gimmvfi").submodule_search_locations[0]).parent
    package = sys.modules["_gimm"] = types.ModuleType("_gimm")
    package.__path__ = [str(root)]
    sys.modules["_gimm.gimmvfi.generalizable_INR.modules.softsplat"] = vfi
    nodes = importlib.import_module("_gimm.nodes")
    given = OmegaConf.create(
        yaml.safe_load((root / "configs/gimmvfi/gimmvfi_r_arb.yaml").read_text())
    )
    config = OmegaConf.merge(nodes.GIMMVFIConfig.create(given.arch), given.arch)
    raft = nodes.RAFT(nodes.RaftArgs(small=False, mixed_precision=False, alternate_corr=False))
    folder = "models/interpolation/gimm-vfi"
    save(raft, f"{folder}/raft-things_fp32.safetensors")
    save(nodes.GIMMVFI_R(torch.float32, config), f"{folder}/gimmvfi_r_arb_lpips_fp32.safetensors")


with torch.no_grad():
    clip(*map(int, sys.argv[2:5]))
    sound()
    for module, write in ("comfy", comfyui), ("vfi_utils", frame_interpolation), ("gimmvfi", gimm):
        if importlib.util.find_spec(module):
            torch.manual_seed(0)
            write()
