"""Deciding whether a job may carry on in a directory, with which settings, and from where."""

from collections.abc import Sequence
from pathlib import Path

from mojax import budget, settings
from mojax.errors import InputError
from mojax.host import checkpoints, config, records, storage
from mojax.host.jobs import Job
from mojax.training import Trainer


def reconciled(job: Job, path: Path) -> Job:
    """Returns the job with the settings that are saved in `path`, if it holds a run.

    Only `steps` may differ, upwards. Defaults that follow from `steps` keep their saved values.
    """
    if not (path / "config.toml").exists():
        storage.require_free(path)
        return job
    saved, wanted = config.parse(path / "config.toml"), config.describe(job.trainer, job.seed)
    if (path / "summary.json").exists():
        summary = storage.read_summary(path)
    elif saved.keys() == wanted.keys():  # it was killed between its first two files
        summary = {}
        storage.require_free(path, but="config.toml")
    else:
        raise InputError(f"{path} is not a run directory: it has a config.toml but no summary.json")

    known = settings.values(job.trainer)
    differing = {
        name
        for name in (saved.keys() | wanted.keys()) - known.keys()
        if saved.get(name) != wanted.get(name)
    }
    trainer = job.trainer
    if not differing:
        trainer = settings.override(trainer, {name: saved[name] for name in known.keys() & saved})
        differing = {name for name in known.keys() & saved if saved[name] != wanted[name]}
        differing -= set() if job.trainer.reference_point else {"reference_point"}
        differing -= {"steps"} if job.trainer.steps > trainer.steps else set()
        differing -= _following(differing - {"steps"}, trainer, job.trainer)
    if differing:
        name = "hardware" if "hardware" in differing else min(differing)  # others follow from it
        raise InputError(
            f"{path} was trained with {name} = {saved.get(name)}, not {wanted.get(name)}; "
            "resume it with its own settings, or choose another directory"
        )
    if summary and not records.same_task(summary, records.identity(trainer, job.seed)):
        raise InputError(
            f"the task has been edited since {path} was trained; restore it, or choose another "
            "directory"
        )
    if summary.get("points") is not None and not checkpoints.generations(path):
        raise InputError(f"the run in {path} has no checkpoint to resume from")
    return job._replace(trainer=trainer.replace(steps=job.trainer.steps))


def shared_generation(paths: Sequence[Path]) -> int:
    """The latest generation that a whole batch can go on from. Early on, that may be 0."""
    saved = [checkpoints.generations(path) for path in paths]
    ended = [(path / "front.csv").exists() for path in paths]
    options = [
        own | {0} if len(own) < 2 and not end else own
        for own, end in zip(saved, ended, strict=True)
    ]
    if not (shared := set.intersection(*options)):
        raise InputError(
            f"the runs in {paths[0].parent} are at different generations; resume each with its "
            "own seed and seeds = 1"
        )
    return max(shared)


def _following(names: set[str], saved: Trainer, wanted: Trainer) -> set[str]:
    """Those of `names` that differ only because each side's were fitted to its own budget."""
    keep = settings.values(saved).keys() - names
    for one, other, steps in (saved, wanted, wanted.steps), (wanted, saved, saved.schedule_steps):
        fitted = settings.values(budget.fit(one.replace(steps=steps), keep))
        names = {name for name in names if fitted[name] == settings.values(other)[name]}
    return names
