import os
import pathlib
import re

import numpy as np
import pytest
from PIL import Image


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


@pytest.mark.parametrize("scene", ["RubberWhale", "Venus"])
def test_real_frames_beat_blending_by_2_db(run, scene):
    if "AVK_TEST_DATA" not in os.environ:
        pytest.skip("set AVK_TEST_DATA to a folder with the Middlebury triplets")
    folder = pathlib.Path(os.environ["AVK_TEST_DATA"]).resolve() / scene
    frames = [folder / "frame10.png", folder / "frame11.png"]
    assert gain(run("interpolate", *frames, "--truth", folder / "frame10i11.png")) >= 2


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
    Image.new("RGB", (5, 7)).save(tmp_path / "small.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:100])
    assert message in run("interpolate", *arguments, status=1)
    assert not (tmp_path / "middle.png").exists()
