"""Templates, with everything escaped, and the addresses that they link to."""

from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse

from kdscdc.console import charts, graph
from kdscdc.inspection.commands import command
from kdscdc.inspection.health.problem import duration
from kdscdc.intake.landing import split_arrival

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(number="{:,}".format, duration=duration)
_templates.globals.update(
    charts=charts, layers=graph.layers, states=graph.STATES, command=command, split_arrival=split_arrival, UTC=UTC
)


def address(request: Request, /, *parts: str, **query: object) -> str:
    """The address of a console page. It names no host, so that it holds behind any proxy."""
    return _joined(request.scope["root_path"], parts, query)


def _in_airflow(request: Request, /, *parts: str) -> str:
    """The address of a page of Airflow's own UI, which is one level above the console's mount."""
    return _joined(request.scope["root_path"].rpartition("/")[0], parts, {})


def _this_page(request: Request, /, **changes: object) -> str:
    return "?" + urlencode({**request.query_params, **changes})


def _joined(root: str, parts: tuple[str, ...], query: dict[str, object]) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return "/".join([root, *(quote(part, safe="") for part in parts)]) + (f"?{given}" if given else "")


def render_page(request: Request, template: str, status_code: int = 200, /, **context: Any) -> HTMLResponse:
    text = _templates.get_template(f"{template}.html").render(
        address=partial(address, request),
        in_airflow=partial(_in_airflow, request),
        this_page=partial(_this_page, request),
        pipelines=getattr(request.state, "pipelines", []),
        name=getattr(request.state, "name", None),
        tab=template,
        now=datetime.now(UTC),
        **context,
    )
    return HTMLResponse(text, status_code, _HEADERS)
