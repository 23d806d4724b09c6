"""What release 1.0.0 saved still opens.

That release wrote stored/1.0.0, under PyTorch 2.16. `models.pt` maps a name to a patched
model, an input, and its output and gradients. `program.pt2` calls each of that release's functions.
`names.json` is its `public_names.survey()`.
"""

import json
from pathlib import Path

import pytest
import torch

import avkern
import public_names
from small_models import assert_near, gradients, graph_nodes

STORED = Path(__file__).parent / "stored" / "1.0.0"


@pytest.mark.parametrize("name", ["vocoder", "encoder", "activation"])
def test_a_patched_model(name):
    model, x, expected = torch.load(STORED / "models.pt", weights_only=False)[name]
    assert not {"SinBackward0", "BalancerFunctionBackward"} & set(graph_nodes(model(x)))
    for _ in ("patched", "unpatched"):
        for ours, theirs in zip(gradients(model, x), expected, strict=True):
            assert_near(ours, theirs)
        avkern.unpatch(model)


@pytest.mark.skipif(torch.__version__ < "2.16", reason="PyTorch reads no later version's programs")
def test_an_exported_program():
    import avkern.torch  # noqa: F401

    program = torch.export.load(STORED / "program.pt2")
    expected = torch.load(STORED / "program.pt", weights_only=True)
    for ours, theirs in zip(program.module()(*program.example_inputs[0]), expected, strict=True):
        assert_near(ours, theirs)


def test_every_name_and_argument_remains():
    now = public_names.survey()
    for name, old in json.loads((STORED / "names.json").read_text()).items():
        assert name in now
        new = {parameter: (kind, default) for parameter, kind, default in now[name] or ()}
        for place, (parameter, kind, default) in enumerate(old or ()):
            assert parameter in new, name
            assert kind == "KEYWORD_ONLY" or list(new).index(parameter) == place, name
            assert new[parameter][0] in (kind, "POSITIONAL_OR_KEYWORD"), name
            assert default in (None, new[parameter][1]), name
        for added in new.keys() - {parameter for parameter, _, _ in old or ()}:
            kind, default = new[added]
            assert old is None or default is not None or kind.startswith("VAR"), name
