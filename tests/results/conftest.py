import pytest
from toys import tiny

import mojax
import mojax_envs
from mojax.host import cli, devices


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `mojax ...` in this process. Returns its status, stdout and stderr."""
    monkeypatch.setattr(devices, "start", lambda *arguments, **options: None)
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = cli.main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """Three seeds at each of two learning rates, on a task with two hostile names."""
    path = tmp_path_factory.mktemp("runs")
    trainer = tiny("assimilation", mojax_envs.make("toys:marks"), members=5, steps=6000)
    mojax.run(trainer, out=path, seeds=3, sweep={"learning_rate": [0.001, 0.05]}, progress=False)
    return path


@pytest.fixture(scope="session")
def run(runs):
    return runs / "learning_rate=0.05" / "seed-0"
