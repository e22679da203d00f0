"""Read-only pages about each pipeline. Start at `pages.py`.

`app.py` is the ASGI app, `project.py` what a user may see, and `rendering.py`, `charts.py`, `graph.py` and
`highlighting.py` feed the templates. Airflow serves them: see `orchestration/console_plugin.py`.
"""
