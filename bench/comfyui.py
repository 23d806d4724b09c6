"""Times workflows in a real ComfyUI server, without the node pack and with it.

ComfyUI must be on PYTHONPATH, and so may ComfyUI-Frame-Interpolation and ComfyUI-GIMM-VFI be.
Other options, such as --cpu, go to ComfyUI.
"""

import argparse
import functools
import pathlib
import re
import sys
import tempfile

sys.path.append(str(pathlib.Path(__file__).parents[1] / "tests"))
from comfy_host import server, workflows


def row(name: str, theirs: list[server.Result], ours: list[server.Result], clock: str) -> str:
    cells = [name]
    for first, *rest in theirs, ours:
        times = [min(getattr(x, clock) for x in runs) for runs in ([first], rest)]
        cells += ["fails", "fails"] if first.error else [f"{time:.3g}" for time in times]
    one, two = theirs[-1].values, ours[-1].values
    is_compared = one is not None and two is not None
    cells.append(f"{abs(one - two).max() / abs(one).max():.0e}" if is_compared else "")
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", default="", help="a regular expression for the workflows' names")
    parser.add_argument(
        "--clip", type=int, nargs=3, default=[1920, 1080, 25], metavar=("W", "H", "N")
    )
    parser.add_argument("--sound", type=float, default=30, help="its seconds, up to 60")
    parser.add_argument(
        "--runs", type=int, default=3, help="after the first, which loads the model"
    )
    parser.add_argument(
        "--clock", choices=["seconds", "cpu_seconds", "model_seconds"], default="seconds"
    )
    options, others = parser.parse_known_args()
    if not server.COMFYUI:
        parser.error("ComfyUI is not on PYTHONPATH")
    names = [name for name in workflows.ALL if re.search(options.only, name)]
    if not names or options.runs < 1:
        parser.error(
            f"--runs must be positive, and --only match one of: {', '.join(workflows.ALL)}"
        )
    with tempfile.TemporaryDirectory() as temporary:
        folder = pathlib.Path(temporary)
        seeded = server.seed(folder / "seeded", *options.clip, tagged=False)
        with (
            server.Server(folder / "without", seeded, None, *others) as theirs,
            server.Server(folder / "with", seeded, "last", *others) as ours,
        ):
            print("| workflow | first run | later runs | with it: first | later | difference |")
            print("|---|---|---|---|---|---|")
            for name in names:
                workflow = workflows.ALL[name]
                if getattr(workflow, "func", None) is workflows.audio:
                    workflow = functools.partial(workflow, seconds=options.sound)
                turns = [[x.run(workflow) for x in (theirs, ours)] for _ in range(options.runs + 1)]
                print(row(name, *map(list, zip(*turns, strict=True)), options.clock), flush=True)


if __name__ == "__main__":
    main()
