"""The manual's shell examples."""

import re
import shlex
from pathlib import Path

import mojax
from mojax.host import train_command

ROOT = Path(__file__).parents[2]
TOUR = ROOT / "docs" / "results.md"


def commands(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    lines = re.findall(r"\bmojax ([^#'\n]*)", blocks.replace("$SLURM_ARRAY_TASK_ID", "0"))
    return list(map(shlex.split, lines))


def test_the_tour_goes_from_training_to_an_export(command, tmp_path):
    assert [command(*words)[0] for words in commands(TOUR)] == [0] * 6
    assert (tmp_path / "runner" / "policy.jax").stat().st_size


def test_every_other_command_builds_its_trainer(command, monkeypatch):
    """Those runs would take minutes, or a cluster."""
    built = []
    monkeypatch.setattr(train_command, "run", lambda trainer, *_, **__: built.append(trainer))
    monkeypatch.setattr(mojax.methods, "check_start", lambda env: None)
    pages = {ROOT / "README.md", *ROOT.glob("docs/*.md")} - {TOUR}
    examples = [words for page in pages for words in commands(page)]
    assert [command(*words)[0] for words in examples] == [0] * len(examples)
    assert len(built) == len(examples) > 5
