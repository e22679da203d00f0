"""Commands taken from real output and split by a real shell, with the place in the source that wrote each."""

import ast
import html
import re
import subprocess
import sys
from pathlib import Path

import kdscdc.cli.status
import kdscdc.cli.trace
from kdscdc.console import rendering
from kdscdc.inspection import commands
from tests.support.console import Console

PACKAGE = Path(kdscdc.__file__).parent
SHOWING = [
    *PACKAGE.glob("inspection/health/*.py"),
    *PACKAGE.glob("inspection/trace/*.py"),
    *PACKAGE.glob("console/*.py"),
    *PACKAGE.glob("console/templates/*.html"),
    *(PACKAGE / "cli" / name for name in ("status.py", "trace.py")),
]
"""The files whose words `status`, `trace` and the console show."""


def split(shown):
    """The arguments that bash gives `kdscdc`."""
    script = f"kdscdc() {{ printf '%s\\0' \"$@\"; }}\n{shown}"
    return subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout.decode().split("\0")[:-1]


def places_that_show_commands():
    """Each as `file.function: command`, or `file: command` in a template."""
    places = set()
    for file in SHOWING:
        if file.suffix == ".html":
            places |= {f"{file.stem}: {name}" for name in re.findall(r"command\(.([a-z -]+)", file.read_text())}
            continue
        for function in (each for each in ast.walk(ast.parse(file.read_text())) if isinstance(each, ast.FunctionDef)):
            calls = (each for each in ast.walk(function) if isinstance(each, ast.Call))
            named = (each.args[0].value for each in calls if getattr(each.func, "id", None) == "command")
            places |= {f"{_stem(file)}.{function.name}: {name}" for name in named}
    return places


def commands_written_by_hand():
    found = []
    for file in SHOWING:
        texts = [file.read_text()]
        if file.suffix == ".py":
            nodes = list(ast.walk(ast.parse(texts[0])))
            docstrings = {each.value for each in nodes if isinstance(each, ast.Expr)}
            texts = [str(each.value) for each in nodes if isinstance(each, ast.Constant) and each not in docstrings]
        found += [f"{file.name}: {each}" for text in texts for each in re.findall(r"kdscdc [a-z]+", text)]
    return found


def _stem(file):
    return file.parent.name if file.stem == "__init__" else file.stem


class OnCall:
    """Reads what is shown, and pastes from it. `pasted` has the places whose commands have worked."""

    def __init__(self, warehouse, monkeypatch):
        self.warehouse, self.pasted, self.shown, self._places = warehouse, set(), [], {}
        write = commands.command

        def noting(name, *arguments, **options):
            code, text = sys._getframe(1).f_code, write(name, *arguments, **options)
            file = Path(code.co_filename)
            if file.is_relative_to(PACKAGE):
                function = code.co_qualname.split(".<locals>")[0].rpartition(".")[2]
                place = f"{_stem(file)}.{function}: {name}"
            else:
                place = next(each for each in places_that_show_commands() if re.fullmatch(rf"\w+: {name}", each))
            self._places.setdefault(text.strip("`"), set()).add(place)
            return text

        for name, module in list(sys.modules.items()):
            if name.startswith("kdscdc.") and module is not commands and vars(module).get("command") is write:
                monkeypatch.setattr(module, "command", noting)
        monkeypatch.setitem(rendering._templates.globals, "command", noting)

    def status(self):
        """The console's overview must show the same commands."""
        on_page = self.page("overview").shown
        assert self._printed("status").shown == on_page
        return self

    def trace(self, key):
        on_page = self.page("trace", key=key).shown
        assert set(self._printed("trace", "--", key).shown) <= set(on_page)
        return self

    def page(self, path, status=200, **query):
        self._places.clear()
        page = Console(self.warehouse).get(path, status, **query)
        self.shown = [html.unescape(each) for each in re.findall(r"<code>(kdscdc .*?)</code>", page, re.S)]
        return self

    def _printed(self, *arguments):
        self._places.clear()
        self.output = self.warehouse.cli(*arguments).output
        self.shown = re.findall(r"`(kdscdc [^`]*)`", self.output)
        return self

    def paste(self, start, answer="y\n", code=0, having=""):
        """Run the one command that was last shown with these first words. Returns what it printed."""
        [shown] = {each for each in self.shown if each.startswith(f"kdscdc {start}") and having in each}
        places = set(self._places.get(shown, ()))
        done = self.warehouse.cli(*split(shown), answer=answer)
        assert done.code == code, f"{shown}\n{done.output}"
        self.pasted |= places
        return done.output
