"""`mojax train`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mojax.errors import InputError
from mojax.host import config, devices, flags, jobs, outputs
from mojax.host.cli import Parser
from mojax.host.runner import run

_RUN_FLAGS = "out", "seeds", "sweep", "resume", "checkpoint_seconds"
_CLUSTER_FLAGS = "distributed", "coordinator", "processes", "process_id"


def main(arguments: Sequence[str]) -> None:
    """Trains what the flags, then the config file, then the defaults describe."""
    given = flags.parse(_parser(), arguments)
    own = {name: given.pop(name) for name in _RUN_FLAGS if name in given}
    if "sweep" in own:
        own["sweep"] = _sweep(own["sweep"], given)
    cluster = {name: given.pop(name) for name in _CLUSTER_FLAGS if name in given}
    if "out" not in own and (cluster or "resume" in own):
        raise InputError(f"--{min(cluster, default='resume').replace('_', '-')} needs --out")
    platform = given.pop("platform", None)
    written = config.read(given.pop("config")) if "config" in given else {}
    if "steps" in given and written.get("schedule_steps") == written.get("steps"):
        written.pop("schedule_steps", None)  # it followed the old budget, and follows the new
    saved = _saved(own, (written | given).get("seed", 0)) if "resume" in own else {}
    chosen = flags.DEFAULTS | saved | written | given
    for name in flags.DEFAULTS:
        if saved.get(name, chosen[name]) != chosen[name]:
            raise InputError(
                f"{own['out']} was trained with {name} = {saved[name]}, not {chosen[name]}"
            )
    chosen["options"] = saved.get("options", {}) | chosen.get("options", {})
    seed = chosen.pop("seed", 0)

    devices.start(platform, **cluster)
    trainer = flags.trainer(chosen, given)
    out = own.pop("out", None) or outputs.unused(
        Path("runs"), trainer.env.spec.name, trainer.method
    )
    run(trainer, seed, out, **own)


def _saved(own: Mapping[str, Any], seed: int) -> dict[str, Any]:
    """The settings of the run that is being resumed, or of the first of its batch."""
    folders = [folder for *_, folder in jobs.grid(seed, own.get("seeds"), own.get("sweep", {}))]
    files = (own["out"] / folder / "config.toml" for folder in folders)
    saved = next((config.read(file) for file in files if file.is_file()), {})
    if "seeds" in own:
        saved.pop("seed", None)
    return saved


def _sweep(words: Sequence[str], given: Mapping[str, Any]) -> dict[str, list[Any]]:
    pairs = [word.partition("=") for word in words]
    sweep = {
        name.replace("-", "_"): list(map(flags.value, text.split(","))) for name, _, text in pairs
    }
    if len(sweep) < len(words) or sweep.keys() & given:
        raise InputError("a setting that --sweep names is given twice")
    return sweep


def _parser() -> Parser:
    parser = flags.parser("train", "Train a front of policies and save it.")
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="the run directory (a new one under runs/)")
    add("--seed", type=flags.value, metavar="N", help="the seed (0)")
    add(
        "--seeds",
        type=flags.value,
        metavar="K",
        help="train K seeds in one program, into DIR/seed-N",
    )
    add("--sweep", action="append", metavar="SETTING=A,B", help="train each value in that program")
    add("--resume", action="store_true", help="carry on in --out, or start if it holds no run")
    add("--checkpoint-seconds", type=flags.value, metavar="N", help="time between checkpoints (60)")
    add("--config", type=Path, metavar="FILE.toml", help="read settings from a file; flags win")

    add = parser.add_argument_group("several hosts", "Run the same command on each.").add_argument
    add("--distributed", action="store_true", help="find the others, on Slurm or a TPU pod")
    add("--coordinator", metavar="HOST:PORT", help="or else: where process 0 listens")
    add("--processes", type=int, metavar="N", help="how many there are")
    add("--process-id", type=int, metavar="N", help="which one this is, from 0")

    return parser
