"""The console's pages, served without Airflow."""

import re
import socket
import threading
from contextlib import contextmanager
from urllib.parse import urljoin

import uvicorn
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.testclient import TestClient

from kdscdc.console.app import create_app
from kdscdc.console.project import ShownProject
from kdscdc.db.connection import connect
from kdscdc.db.warehouse import Warehouse
from kdscdc.settings import Settings

ROOT = "/tools/airflow/kdscdc"


@contextmanager
def _opened(url, pipeline):
    with connect(url) as connection:
        yield Warehouse(connection, pipeline)


class Console:
    """Mounted as Airflow mounts it, on a server whose base URL has a prefix."""

    def __init__(self, kds, *, url=None, permissions=lambda: lambda dag_id: True):
        self.name = kds.name
        self.project = ShownProject(
            lambda: Settings(**kds.settings), lambda pipeline: _opened(url or kds.url, pipeline)
        )
        server = FastAPI(root_path="/tools/airflow", openapi_url=None)
        server.mount("/kdscdc", create_app(self.project, permissions))
        self.server, self.client = server, TestClient(server)

    def get(self, path, status=200, **query):
        response = self.client.get(urljoin(f"{ROOT}/{self.name}/", path), params=query or None)
        assert response.status_code == status, response.text
        assert not re.search(r"\bNone\b", response.text)
        return response.text


_HOST_PAGE = """<!doctype html><body style="margin: 0"><script>
setTimeout(() => {
  const frame = Object.assign(document.createElement("iframe"), { src: "ROOT/" });
  frame.sandbox = "allow-scripts allow-same-origin allow-forms allow-downloads";
  frame.style = "border: 0; width: 100vw; height: 100vh; display: block";
  document.body.append(frame);
});
</script>""".replace("ROOT", ROOT)


@contextmanager
def served(console):
    """The server's address on loopback. Its page `/plugin` adds a frame with the console, as Airflow's does."""
    console.server.get("/plugin")(lambda: HTMLResponse(_HOST_PAGE))
    console.server.get("/dags/{path:path}")(lambda path: HTMLResponse("A page of Airflow"))
    server = uvicorn.Server(uvicorn.Config(console.server, log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}{ROOT.removesuffix('/kdscdc')}"
        finally:
            server.should_exit = True
            thread.join()
