"""`mojax bench`."""

import itertools
import json
import multiprocessing
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from mojax import methods
from mojax.errors import InputError
from mojax.host import devices, flags, outputs, plot, sheets, timing
from mojax.host.cli import Parser, number
from mojax.sharding import MEMBERS

_COLUMNS = {
    "method": "{method}",
    "task": "{task}",
    "members": "{members}",
    "devices": "{devices} x {device_kind}",
    "steps/s": "{steps_per_second:,.0f}",
    "updates/s": "{updates_per_second:,.0f}",
    "compile": "{compile_seconds:.1f} s",
    "whole run": "{run_seconds:,.0f} s",
    "peak memory": "{gigabytes:.2f} GB",
    "matmul ceiling": "{ceiling_share:.0%} of {gigaflops:,.0f} GFLOP/s",
}


def main(arguments: Sequence[str]) -> None:
    """Times each case in a process of its own, so that compiling is cold and memory is its own."""
    given = flags.DEFAULTS | flags.parse(_parser(), arguments)
    out = given.pop("out", None) or outputs.unused(Path("runs"), "bench")
    outputs.require_new(out / "bench.json", out / "bench.png")
    names = given["method"].split(",")
    for name in names:
        methods.recipe_for(name, given["preset"])
    cases = itertools.product(names, given.pop("members", [None]), given.pop("devices", [None]))
    rows = []
    for name, members, count in cases:
        case = given | {"method": name} | ({"members": members} if members else {})
        with multiprocessing.get_context("spawn").Pool(1) as process:
            rows.append(process.apply(_time, (case, count)))
        print(f"timed {name} with {rows[-1]['members']} members", file=sys.stderr)
        with outputs.writing(out / "bench.json"):
            (out / "bench.json").write_text(json.dumps(rows, indent=2) + "\n")
    plot.scaling(rows, out / "bench.png")
    sheets.show(list(_COLUMNS), map(_cells, rows))
    print(f"saved in {out}", file=sys.stderr)


def _time(case: dict[str, Any], count: int | None) -> dict[str, Any]:
    jax.config.update("jax_enable_compilation_cache", False)
    if count:
        jax.config.update("jax_num_cpu_devices", count)
    devices.start(case.pop("platform", None))
    if count and count > jax.device_count():
        raise InputError(f"--devices {count}, but JAX finds {jax.device_count()}")
    seconds, mesh = case.pop("seconds"), Mesh(np.array(jax.devices()[:count]), (MEMBERS,))
    return timing.bench(flags.trainer(case, typed=case), seconds, mesh)


def _cells(row: Mapping[str, Any]) -> list[str]:
    sizes = {
        "gigabytes": row["peak_bytes"] / 1e9,
        "gigaflops": row["ceiling_flops_per_second"] / 1e9,
    }
    return [cell.format(**row, **sizes) for cell in _COLUMNS.values()]


def _parser() -> Parser:
    parser = flags.parser("bench", "Time a method, or several with commas between them.")
    add, count = parser.add_argument, number(int, 1, 4096)
    add("--members", type=count, nargs="+", metavar="N", help="population sizes (the method's)")
    add("--devices", type=count, nargs="+", metavar="N", help="device counts (all)")
    add("--seconds", type=number(float, 0, 3600), default=3, metavar="N", help="for each case (3)")
    add("--out", type=Path, metavar="DIR", help="for bench.json and bench.png (under runs/)")
    return parser
