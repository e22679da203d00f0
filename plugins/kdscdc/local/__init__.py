"""The one-machine stack, and the files of a new project. Start at `stack.py`.

It runs `postgres.py`, `emulator.py` and `airflow.py`, each by way of `service.py`, and `watchdog.py` stops them if it
is killed. `demo.py` sends traffic through it. `follower.py` lands a source's log for `up --source`. `scaffold.py`
writes a project for `init`, and `pulled_files.py` edits one for `pull`.
"""
