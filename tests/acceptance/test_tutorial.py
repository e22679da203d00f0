"""docs/tutorial.md, followed word for word in two terminals. Its `kdscdc up` is the README's one command.

The machine has PostgreSQL already, so `apt-get` is not run. This virtual environment stands for the one that the
tutorial installs, which takes minutes. TUTORIAL_INSTALL=1 runs that step too.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import zip_longest

from kdscdc.local.playground import PLAYGROUND, stop_playground
from tests.manual.markdown import DOCS, ROOT, blocks
from tests.support.stack import eventually

INSTALLS = bool(os.environ.get("TUTORIAL_INSTALL"))
STOP_SECONDS = 180
SLOTS = 'psql "$SOURCE" -Atc "select count(*) from pg_replication_slots"\n'
END = "The block has ended."


def shows(shown, printed):
    """In the tutorial, `...` stands for the rest of a word, or alone on its line for any lines."""
    pattern = "".join(
        r"(.*\n)*" if line == "..." else r"\S+".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.splitlines()
    )
    return re.fullmatch(pattern, "".join(f"{line.rstrip()}\n" for line in printed.rstrip().splitlines()))


def as_in_readme(command):
    return re.sub(r'--source ("[^"]*"|\S+)', "--source URL", command)


def readme_commands():
    return [as_in_readme(line) for block in blocks(ROOT / "README.md") for line in block.text.splitlines()]


@contextmanager
def first_terminal(env):
    """Gives a function that types a block and returns what it printed. A failed command ends the shell."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["bash", "-e"], cwd=ROOT, env=env, text=True, **pipes) as shell:

        def type_in(commands):
            shell.stdin.write(f"{{\n{commands}}} </dev/null\necho '{END}'\n")
            shell.stdin.flush()
            printed = ""
            while (line := shell.stdout.readline()) != f"{END}\n":
                assert line, f"This failed:\n{commands}\n{printed}"
                printed += line
            return printed

        yield type_in


@contextmanager
def second_terminal(commands, env, log):
    """Answers `y`, gives what the commands printed until the stack was up, and ends them with Ctrl-C."""
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", commands],
            env=env,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
            # Tests that run in the background ignore Ctrl-C, which a terminal never does.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    try:
        with shell.stdin:
            shell.stdin.write(b"y\n")
        eventually(lambda: "Ctrl-C" in log.read_text() or shell.poll() is not None, "kdscdc up")
        yield log.read_text()
        assert shell.poll() is None, log.read_text()
    finally:
        if shell.poll() is None:
            os.killpg(shell.pid, signal.SIGINT)
        try:
            shell.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGTERM)
            raise


def test_a_reader_who_follows_the_tutorial_sees_what_it_shows(tmp_path):
    folder, steps, compared = tmp_path / "shop", blocks(DOCS / "tutorial.md"), 0
    env = os.environ | {"HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"}
    if INSTALLS:
        env.pop("PYTHONPATH", None)

    with ExitStack() as terminals, ExitStack() as second:
        terminals.callback(stop_playground, folder / ".kdscdc" / PLAYGROUND)
        type_in = terminals.enter_context(first_terminal(env))
        for step, following in zip_longest(steps, steps[1:]):
            if step.language == "text" or "apt-get" in step.text:
                continue
            if step.language != "sh":
                (folder / re.search(r"`(\S+)`:$", step.introduction)[1]).write_text(step.text)
                continue
            if "pip install" in step.text and not INSTALLS:
                folder.mkdir()
                (folder / ".venv").symlink_to(sys.prefix)
                continue

            shown = following.text if following and following.language == "text" else ""
            if "Ctrl-C" in step.introduction:
                second.close()
                eventually(lambda: type_in(SLOTS) == "0\n", "the slot to go")
                password = type_in('echo "$SOURCE"\n').partition("@")[0].rpartition(":")[2]
                type_in(step.text)
            elif "second terminal**" in step.introduction:
                assert as_in_readme(step.text.splitlines()[-1]) in readme_commands()
                printed = second.enter_context(second_terminal(step.text, env, tmp_path / "up.log"))
            else:
                if "repeat this" in step.introduction:
                    eventually(
                        lambda step=step, shown=shown: shows(shown, type_in(f"{step.text[:-1]} || true\n")), shown
                    )
                printed = type_in(step.text)
            if shown:
                assert shows(shown, printed), f"{step.text}printed:\n{printed}"
                compared += 1

    assert compared == sum(step.language == "text" for step in steps) > 0
    assert not (folder / ".kdscdc" / "warehouse_url").exists()
    written = [tmp_path / "up.log", *(path for path in folder.rglob("*") if path.is_file())]
    others = [path for path in written if {PLAYGROUND, ".venv"}.isdisjoint(path.parts)]
    assert [path for path in others if password.encode() in path.read_bytes()] == []
