"""The examples in docstrings and in the manual run."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import mojax

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(mojax.__path__, "mojax.")]
    outcomes = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(outcome.attempted for outcome in outcomes) > 0
    assert sum(outcome.failed for outcome in outcomes) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.usefixtures("optimized")
def test_manual_examples(page, tmp_path, monkeypatch):
    """A page's examples run in order, as one script. `# -> x` is a line that they print."""
    monkeypatch.chdir(tmp_path)
    script = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    printed = []
    exec(
        compile(script, page.name, "exec"),
        {"__name__": __name__, "print": lambda x: printed.append(str(x))},
    )
    assert printed == re.findall(r"# -> (.*)", script) != []


def test_every_setting_is_in_the_manual():
    recipes = [recipe for method in mojax.METHODS.values() for recipe in method.presets.values()]
    names = {field.name for recipe in recipes for field in recipe.fields()}
    assert names <= set(re.findall(r"`(\w+)`", (ROOT / "docs" / "settings.md").read_text()))
