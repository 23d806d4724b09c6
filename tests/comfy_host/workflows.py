"""Workflows in the form of ComfyUI's HTTP API. Each takes a number that makes it run afresh."""

import functools


def _node(kind, **inputs):
    """An input that is another node stands for its first output."""
    return {"class_type": kind, "inputs": inputs}


def _flattened(last):
    nodes = {}

    def add(node):
        inputs = {k: [add(v), 0] if isinstance(v, dict) else v for k, v in node["inputs"].items()}
        flat = {**node, "inputs": inputs}
        known = [name for name, other in nodes.items() if other == flat]
        name = known[0] if known else str(len(nodes))
        nodes[name] = flat
        return name

    add(last)
    return nodes


_VIDEO = _node("LoadVideo", file="clip.mp4")
_FRAMES = _node("GetVideoComponents", video=_VIDEO)


def _kept(value):
    return _flattened(_node("Keep", value=value))


def _after(model, value, turn):
    """The value, once the model is loaded: the calls of its trial are then not counted."""
    return _node("Again", value=value, turn=turn, after=model)


def _interpolated(name, turn, offloaded=False, frames=_FRAMES):
    model = _node("FrameInterpolationModelLoader", model_name=f"{name}.safetensors")
    model = _node("Squeeze", value=model) if offloaded else model
    images = _after(model, frames, turn)
    return _node("FrameInterpolate", interp_model=model, images=images, multiplier=2)


def interpolation(name, turn, offloaded=False):
    return _kept(_interpolated(name, turn, offloaded))


def whole_rife(turn):
    """From a video file to a video file."""
    frames = _node("GetVideoComponents", video=_node("Again", value=_VIDEO, turn=turn))
    video = _node("CreateVideo", images=_interpolated("rife", turn, frames=frames), fps=48)
    saved = _node("SaveVideo", video=video, filename_prefix="clip", format="mp4", codec="h264")
    return _flattened(saved)


def raft(turn):
    model = _node("OpticalFlowLoader", model_name="raft.safetensors")
    return _kept(_node("Flow", model=model, images=_after(model, _FRAMES, turn)))


def audio(name, turn, seconds=1.0):
    vae = _node("VAELoader", vae_name=f"{name}.safetensors")
    sound = _node("LoadAudio", audio="sound.wav")
    sound = _node("TrimAudioDuration", audio=sound, start_index=0.0, duration=seconds)
    latent = _node("VAEEncodeAudio", audio=_after(vae, sound, turn), vae=vae)
    return _kept(_node("VAEDecodeAudio", samples=latent, vae=vae))


def pack_node(kind, checkpoint, turn, **inputs):
    inputs |= {"ckpt_name": checkpoint, "clear_cache_after_n_frames": 100, "multiplier": 2}
    return _kept(_node(kind, frames=_node("Again", value=_FRAMES, turn=turn), **inputs))


def gimm(turn):
    model = _node("DownloadAndLoadGIMMVFIModel", model="gimmvfi_r_arb_lpips_fp32.safetensors")
    inputs = {"ds_factor": 1.0, "interpolation_factor": 2, "seed": 0}
    images = _after(model, _FRAMES, turn)
    return _kept(_node("GIMMVFI_interpolate", gimmvfi_model=model, images=images, **inputs))


_RIFE = {"fast_mode": True, "ensemble": True, "dtype": "float32", "torch_compile": False}

ALL = {
    "rife": functools.partial(interpolation, "rife"),
    "rife, file to file": whole_rife,
    "film": functools.partial(interpolation, "film"),
    "raft": raft,
    "oobleck": functools.partial(audio, "oobleck"),
    "mmaudio": functools.partial(audio, "mmaudio"),
    "RIFE VFI": functools.partial(
        pack_node, "RIFE VFI", "rife49.pth", scale_factor=1.0, batch_size=1, **_RIFE
    ),
    "IFRNet VFI": functools.partial(
        pack_node, "IFRNet VFI", "IFRNet_S_Vimeo90K.pth", scale_factor=1.0
    ),
    "AMT VFI": functools.partial(pack_node, "AMT VFI", "amt-s.pth"),
    "M2M VFI": functools.partial(pack_node, "M2M VFI", "M2M.pth"),
    "Sepconv VFI": functools.partial(pack_node, "Sepconv VFI", "sepconv.pth"),
    "GIMM-VFI": gimm,
}
