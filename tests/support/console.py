"""The console's pages, served without Airflow."""

import re
import socket
import threading
from contextlib import contextmanager
from urllib.parse import urljoin

import uvicorn
from fastapi import FastAPI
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


@contextmanager
def served(console):
    """The address, on loopback, of the server that has the console."""
    server = uvicorn.Server(uvicorn.Config(console.server, log_config=None, access_log=False))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}{ROOT.removesuffix('/kdscdc')}"
        finally:
            server.should_exit = True
            thread.join()
