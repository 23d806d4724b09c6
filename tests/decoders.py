"""Other people's audio decoders with seeded weights, for the tests and the benchmark.

Each function gives a model and the shape of its input. BigVGAN is transformers' copy.
"""

import torch


def _seeded(model):
    """Fresh Snakes are all alike and fresh biases may be 0, which would prove little."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.endswith(("alpha", "beta", "bias")):
                parameter += 0.1 * torch.randn_like(parameter)
    return model.eval()


def dac(width=1536, frames=861):
    """By default the 44.1 kHz model, with 10 s."""
    from transformers.models.dac import modeling_dac

    torch.manual_seed(0)
    config = modeling_dac.DacConfig(decoder_hidden_size=width, downsampling_ratios=[2, 4, 8, 8])
    return _seeded(modeling_dac.DacDecoder(config)), (1, config.hidden_size, frames)


def bigvgan(width=1536, frames=938):
    """By default the size of BigVGAN v2 at 24 kHz, with 10 s. A frame is 256 samples."""
    from transformers.models.qwen2_5_omni import modeling_qwen2_5_omni as qwen

    class Generator(qwen.Qwen2_5OmniToken2WavBigVGANModel):
        def forward(self, mel):
            """As BigVGAN's own, which leaves the audio on the device."""
            x = self.conv_pre(mel)
            for level, (up,) in enumerate(self.ups):
                x = up(x)
                first, second, third = self.resblocks[3 * level : 3 * level + 3]
                x = (first(x) + second(x) + third(x)) / 3
            return self.conv_post(self.activation_post(x)).clamp(-1, 1)

    torch.manual_seed(0)
    config = qwen.Qwen2_5OmniBigVGANConfig(
        mel_dim=100,
        upsample_initial_channel=width,
        upsample_rates=[4, 4, 2, 2, 2, 2],
        upsample_kernel_sizes=[8, 8, 4, 4, 4, 4],
    )
    model = Generator(config)
    for module in model.modules():
        if isinstance(module, torch.nn.Conv1d | torch.nn.ConvTranspose1d):
            module.reset_parameters()
    return _seeded(model), (1, 100, frames)


def oobleck(width=128, frames=215):
    from diffusers.models.autoencoders.autoencoder_oobleck import OobleckDecoder

    torch.manual_seed(0)
    model = OobleckDecoder(width, 64, 2, [8, 8, 4, 4, 2], [1, 2, 4, 8, 16])
    return _seeded(model), (1, 64, frames)


def qwen3_omni(width=1536, frames=500):
    """The first block of its decoder, whose convolutions are causal."""
    from transformers.models.qwen3_omni_moe import modeling_qwen3_omni_moe as qwen

    torch.manual_seed(0)
    config = qwen.Qwen3OmniMoeCode2WavConfig(decoder_dim=width)
    return _seeded(qwen.Qwen3OmniMoeCode2WavDecoderBlock(config, 0)), (1, width, frames)
