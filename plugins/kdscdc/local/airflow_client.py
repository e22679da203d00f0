"""Airflow's REST API, as its admin."""

from typing import Any

import httpx

from kdscdc.errors import KdscdcError

API = "/api/v2"


class AirflowClient:
    """A client whose `get`, `post`, `patch` and `delete` take a path under /api/v2, and return the JSON."""

    def __init__(self, url: str, username: str, password: str) -> None:
        self.url = url
        self.username = username
        self.password = password
        self._token: str | None = None

    def get(self, path: str, **options: Any) -> Any:
        return self._call("GET", path, **options)

    def post(self, path: str, **options: Any) -> Any:
        return self._call("POST", path, **options)

    def patch(self, path: str, **options: Any) -> Any:
        return self._call("PATCH", path, **options)

    def delete(self, path: str, **options: Any) -> Any:
        return self._call("DELETE", path, **options)

    def parse_again(self, dag_id: str) -> None:
        """Have a DAG's file parsed now."""
        self._call("PUT", f"parseDagFile/{self.get(f'dags/{dag_id}')['file_token']}")

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """The logged-in response of any path on the server, whatever its status."""
        if self._token:
            response = self._send(method, path, self._token, **options)
            if response.status_code not in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
                return response
        login = {"username": self.username, "password": self.password}
        self._token = _json(self._send("POST", "/auth/token", None, json=login))["access_token"]
        return self._send(method, path, self._token, **options)

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return _json(self.request(method, f"{API}/{path.removeprefix(API).lstrip('/')}", **options))

    def _send(self, method: str, path: str, token: str | None, **options: Any) -> httpx.Response:
        headers = {"Accept": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        try:
            # Plain HTTP on loopback: no proxy applies, and loading certificates would only slow every call.
            with httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False) as http:
                return http.request(method, path, **options)
        except httpx.TransportError as error:
            raise KdscdcError(f"Airflow at {self.url} does not answer: {error}. See its api-server.log.") from None


def _json(response: httpx.Response) -> Any:
    if not response.is_success:
        request = response.request
        raise KdscdcError(
            f"Airflow answered {request.method} {request.url.path} with {response.status_code}: "
            f"{response.text[:500]}. See its api-server.log."
        )
    return response.json() if response.content else None
