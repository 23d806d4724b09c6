import os
import pathlib
import re
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms


def gain(output):
    ours, blending = map(float, re.findall(r"([\d.]+) dB", output))
    return ours - blending


def stripes(shift):
    y, x = np.mgrid[:40, :60]
    return 0.5 + 0.4 * np.sin((x - shift) / 4) * np.cos(y / 6)


def frame(mode, shift):
    if mode == "I;16":
        return Image.fromarray((stripes(shift) * 65535).astype(np.uint16))
    grey = Image.fromarray((stripes(shift) * 255).astype(np.uint8))
    if mode == "1":
        return grey.point(lambda level: 255 * (level > 127)).convert("1")
    image = grey.convert(mode)
    if "A" in mode:
        image.putalpha(grey)
    return image


def test_the_built_in_scene(run, tmp_path):
    assert gain(run("interpolate")) > 6
    assert Image.open(tmp_path / "middle.png").size == (480, 270)


@pytest.mark.parametrize(("scene", "of_release_1_0"), [("RubberWhale", 43.86), ("Venus", 34.31)])
def test_real_frames_lose_no_psnr(run, scene, of_release_1_0):
    if "AVK_TEST_DATA" not in os.environ:
        pytest.skip("set AVK_TEST_DATA to a folder with the Middlebury triplets")
    folder = pathlib.Path(os.environ["AVK_TEST_DATA"]).resolve() / scene
    frames = [folder / "frame10.png", folder / "frame11.png"]
    output = run("interpolate", *frames, "--truth", folder / "frame10i11.png")
    assert gain(output) >= 2
    assert float(re.search(r"([\d.]+) dB", output)[1]) >= of_release_1_0


def test_1080p_follows_a_long_move_in_400_mb(programs, tmp_path):
    draw = np.random.default_rng(0).integers
    noises = [Image.fromarray(draw(0, 256, (rows, 2 * rows, 3), np.uint8)) for rows in (8, 24, 72)]
    layers = [np.asarray(noise.resize((2112, 1080), Image.BICUBIC)) // 3 for noise in noises]
    scene = Image.fromarray(sum(layers))  # with detail at several scales, as a photograph has
    for name, left in (("a", 0), ("truth", 60), ("b", 120)):
        scene.crop((left, 0, left + 1920, 1080)).save(tmp_path / f"{name}.png", compress_level=1)
    # Linux counts a parent's memory in its child's peak, so the parent is a small one.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [programs / "interpolate", "a.png", "b.png", "--truth", "truth.png"]
    environment = {**os.environ, "AVK_DEVICE": "cpu"}
    output = subprocess.check_output(
        [sys.executable, "-c", measure, *command], cwd=tmp_path, env=environment, text=True
    )
    assert gain(output) > 10
    assert int(output.split()[-1]) * 1024 < 400e6


@pytest.mark.parametrize(
    ("mode", "written"),
    [
        ("1", "L"),
        ("L", "L"),
        ("LA", "LA"),
        ("P", "RGB"),
        ("RGB", "RGB"),
        ("RGBA", "RGBA"),
        ("I;16", "I;16"),
    ],
)
def test_every_kind_of_png(run, tmp_path, mode, written):
    for name, shift in (("a", -2), ("b", 2), ("truth", 0)):
        frame(mode, shift).save(tmp_path / f"{name}.png")
    assert (
        gain(run("interpolate", "a.png", "b.png", "--truth", "truth.png", "--output", "c.png")) > 2
    )
    middle = Image.open(tmp_path / "c.png")
    assert middle.mode == written
    got = np.asarray(middle, float)
    want = np.asarray(frame(mode, 0).convert(written), float)
    assert np.median(abs(got - want)) < 0.01 * want.max()


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def write_by_hand(path, samples, is_interlaced=False, last=b""):
    """For what Pillow does not write: colour of 16 bits, interlacing, a chunk after the pixels."""
    height, width, channels = samples.shape
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    passes = [*adam7, (1, 0, 2, 1)] if is_interlaced else [(0, 0, 1, 1)]
    rows = [b"\0" + row.tobytes() for y, x, dy, dx in passes for row in samples[y::dy, x::dx]]
    kind = {3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, 8 * samples.itemsize, kind, 0, 0, is_interlaced)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"".join(rows))) + last
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + body + chunk(b"IEND", b""))


def middle_of(run, tmp_path, save):
    """`save(path, shift)` writes a frame."""
    save(tmp_path / "a.png", -2)
    save(tmp_path / "b.png", 2)
    run("interpolate", "a.png", "b.png")
    with Image.open(tmp_path / "middle.png") as middle:
        middle.load()
        return middle


def levels(shift, mode="RGB"):
    return np.asarray(frame("L", shift).convert(mode))


SAVERS = {
    "grey": lambda path, shift: frame("L", shift).save(path),
    "palette": lambda path, shift: frame("L", shift).convert("P").save(path),
    "opaque alpha": lambda path, shift: write_by_hand(path, levels(shift, "RGBA")),
    "interlaced": lambda path, shift: write_by_hand(path, levels(shift), is_interlaced=True),
    "16 bits": lambda path, shift: write_by_hand(
        path, (levels(shift) * np.uint16(257)).astype(">u2")
    ),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_every_kind_gives_the_picture_of_a_plain_one(run, tmp_path, kind):
    plain = middle_of(run, tmp_path, lambda path, shift: frame("RGB", shift).save(path))
    other = middle_of(run, tmp_path, SAVERS[kind]).convert("RGB")
    # Pillow reads the high byte of 16 bits, where the plain file was rounded.
    assert abs(np.asarray(other, int) - np.asarray(plain, int)).max() <= (kind == "16 bits")


@pytest.mark.parametrize("mode", ["RGBA", "P"])
@pytest.mark.parametrize("hidden", [(0, 0, 0), (0, 255, 0)])
def test_a_transparent_edge_has_no_fringe(run, tmp_path, mode, hidden):
    colour = (250, 200, 90)

    def save(path, shift):
        y, x = np.mgrid[:40, :60]
        disc = Image.fromarray((np.hypot(x - 30 - 0.75 * shift, y - 20) < 12).astype(np.uint8))
        disc.putpalette([*hidden, 0, *colour, 255], "RGBA")
        disc.convert(mode).save(path)

    middle = np.asarray(middle_of(run, tmp_path, save), int)
    alpha = middle[..., 3]
    assert alpha[20, 30] == 255 and alpha[0, 0] == 0 and ((alpha > 40) & (alpha < 215)).any()
    assert abs(middle[alpha > 0][:, :3] - colour).max() <= 1


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian, tags[0x112] = endian, orientation
    return tags.tobytes().removeprefix(b"Exif\0\0")


PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def test_the_profile_the_orientation_and_the_pixel_size_are_kept(run, tmp_path):
    def save(path, shift):
        tags = exif(6, "<" if shift < 0 else ">")
        frame("RGB", shift).save(path, icc_profile=PROFILE, exif=tags, dpi=(254, 127))

    middle = middle_of(run, tmp_path, save)
    assert middle.info["icc_profile"] == PROFILE and middle.getexif()[0x112] == 6
    assert middle.info["dpi"] == pytest.approx((254, 127))


def test_an_orientation_after_the_pixels_is_kept(run, tmp_path):
    def save(path, shift):
        write_by_hand(path, levels(shift), last=chunk(b"eXIf", exif(3)))

    assert middle_of(run, tmp_path, save).getexif()[0x112] == 3


def test_a_colour_result_has_the_colour_frames_profile(run, tmp_path):
    def save(path, shift):
        mode, profile = ("L", b"of grey") if shift < 0 else ("RGB", PROFILE)
        frame(mode, shift).save(path, icc_profile=profile)

    assert middle_of(run, tmp_path, save).info["icc_profile"] == PROFILE


@pytest.mark.parametrize("length", range(1, len(exif(6)) - 6, 3))
def test_exif_that_is_cut_short_counts_as_upright(run, tmp_path, length):
    def save(path, shift):
        write_by_hand(path, levels(shift), last=chunk(b"eXIf", exif(6)[:length]) * (shift > 0))

    assert middle_of(run, tmp_path, save).size == (60, 40)


@pytest.mark.parametrize("size", [(1, 70), (70, 1), (3, 2), (97, 131)])
def test_odd_sizes(run, tmp_path, size):
    def save(path, shift):
        Image.new("RGB", size, (20 + shift, 100, 255)).save(path)

    assert middle_of(run, tmp_path, save).getcolors() == [(size[0] * size[1], (20, 100, 255))]


def test_one_pixel(run, tmp_path):
    for name, level in (("a", 10), ("b", 30)):
        Image.new("L", (1, 1), level).save(tmp_path / f"{name}.png")
    run("interpolate", "a.png", "b.png")
    assert Image.open(tmp_path / "middle.png").getpixel((0, 0)) == 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.png", "small.png"], "a.png is 60 x 40, but small.png is 5 x 7"),
        (["a.png", "a.png", "--truth", "small.png"], "differ in size"),
        (["a.png", "turned.png"], "orientation: a.png has 1, but turned.png has 8"),
        (["a.png", "a.png", "--output", "absent/c.png"], "absent/c.png: No such file"),
        (["a.png", "absent.png"], "absent.png: No such file"),
        (["a.png", "photo.jpg"], "photo.jpg is not a PNG file"),
        (["a.png", "cut.png"], "cut.png: "),
        (["a.png"], "two frames are needed"),
        (["a.png", "a.png", "a.png"], "unexpected argument"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(run, tmp_path, arguments, message):
    frame("RGB", 0).save(tmp_path / "a.png")
    frame("RGB", 0).save(tmp_path / "photo.jpg")
    frame("RGB", 0).save(tmp_path / "turned.png", exif=exif(8))
    Image.new("RGB", (5, 7)).save(tmp_path / "small.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:100])
    assert message in run("interpolate", *arguments, status=1)
    assert not (tmp_path / "middle.png").exists()
