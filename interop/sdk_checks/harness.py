"""What the checks share: assertions, a listener, and a view of the registry."""

import asyncio
import json
import uuid
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler
from typing import Any, ClassVar

import requests
from confident_ai import ConfidentAI
from confident_ai.mcp_servers import McpServerAuthConfigInput, McpServerTransport
from confident_ai.types import ConfidentApiError

Record = dict[str, Any]
Check = Callable[["Context"], None]

ROOT = "/v2/mcp-servers"
OAUTH, AZURE = "OAUTH_CLIENT_CREDENTIALS", "AZURE_AD"
INVALID = (400, 422)
SECRET, SECRET2 = "first-hidden-value-Ab12Cd", "second-hidden-value-Zy98Xw"
BULLETS = "\u2022" * 8
COMMAND = "sdk-check-no-such-program"
HEADERS = {"Authorization": "Bearer static-token-one", "X-Mixed-Case": "Two"}
RECORD_KEYS = {
    "id",
    "name",
    "description",
    "transport",
    "connected",
    "url",
    "headers",
    "authType",
    "authConfig",
    "command",
    "args",
    "availableTools",
}
SUMMARY_KEYS = {"id", "name", "description", "transport", "url", "connected"}
RECORD_ROUTES: list[tuple[str, str, Record | None]] = [
    ("GET", "", None),
    ("PUT", "", {}),
    ("POST", "/connect", None),
    ("DELETE", "", None),
]
CHECKS: list[tuple[str, Check]] = []


def check_sdk(check: Check) -> Check:
    """Runs once with the SDK's sync methods and once with its async ones."""
    CHECKS.extend([("sync", check), ("async", check)])
    return check


def check_raw(check: Check) -> Check:
    """Runs once, as it looks at the HTTP itself."""
    CHECKS.append(("raw", check))
    return check


class Failed(Exception):
    pass


def eq(got: object, want: object, what: str) -> None:
    if got != want:
        raise Failed(f"{what}: got {got!r}, want {want!r}")


def true(holds: object, what: str) -> None:
    if not holds:
        raise Failed(what)


def has(record: Record, **want: object) -> None:
    for key, value in want.items():
        eq(record[key], value, key)


class Listener(BaseHTTPRequestHandler):
    """An HTTP server that is not an MCP server, and remembers who called."""

    seen: ClassVar[list[tuple[str, Message]]] = []

    def answer(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length") or 0))
        self.seen.append((self.path, self.headers))
        self.send_response(404)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Context:
    """One check's view of the registry. SDK results come back as wire-named dicts."""

    def __init__(self, base: str, key: str, mcp: str, listener: str, mode: str) -> None:
        self.base, self.key, self.mcp, self.mode = base, key, mcp, mode
        self.tag = "chk" + uuid.uuid4().hex[:10]
        self.url = f"{listener}/{self.tag}"
        self.sdk = ConfidentAI(api_key=key, project_api_key=key, base_url=base)
        self.api = self.sdk.mcp_servers
        self.made: list[str] = []
        self.projects: list[str] = []
        self.count = 0

    def call(self, method: str, *args: Any, **kw: Any) -> Any:
        if self.mode == "async":
            # The async SDK retries connection errors for ever, hence the deadline.
            out = asyncio.run(asyncio.wait_for(getattr(self.api, "a_" + method)(*args, **kw), 35))
        else:
            out = getattr(self.api, method)(*args, **kw)
        if method == "create":
            self.made.append(out.id)
        return out.model_dump(mode="json", by_alias=True)

    def other_project_key(self) -> str:
        made = self.sdk.projects.create(self.name())
        self.projects.append(made.project.id)
        if made.api_key is None:
            raise Failed("a new project has no key")
        return made.api_key.value

    def name(self) -> str:
        self.count += 1
        return f"{self.tag}n{self.count:03}"

    def create(self, transport: str, name: str | None = None, **kw: Any) -> Any:
        return self.call("create", name or self.name(), McpServerTransport(transport), **kw)["id"]

    def http(self, **kw: Any) -> Any:
        return self.create("HTTP", **{"url": self.url, **kw})

    def stdio(self, **kw: Any) -> Any:
        return self.create("STDIO", **{"command": COMMAND, **kw})

    def oauth(self, secret: str | None = SECRET, **kw: Any) -> Any:
        config = McpServerAuthConfigInput(clientId="cid", clientSecret=secret, scope="read")
        return self.http(auth_type=OAUTH, auth_config=config, **kw)

    def get(self, id_: str) -> Any:
        return self.call("get", id_)

    def update(self, id_: str, **kw: Any) -> Any:
        out = self.call("update", id_, **kw)
        eq(self.get(id_), out, "record read after the update")
        return out

    def refused(self, what: str, fn: Callable[..., Any], *args: Any, **kw: Any) -> None:
        try:
            fn(*args, **kw)
        except ConfidentApiError:
            return
        raise Failed(f"{what} was accepted")

    def refused_update(self, what: str, id_: str, **kw: Any) -> None:
        before = self.get(id_)
        self.refused(what, self.call, "update", id_, **kw)
        eq(self.get(id_), before, f"record after refusing {what}")

    def listing(self) -> list[Record]:
        rows: list[Record] = []
        page = 1
        while True:
            out = self.call("list", page=page, page_size=100)
            rows += out["mcpServers"]
            if not out["mcpServers"] or len(rows) >= out["totalMcpServers"]:
                return rows
            page += 1

    def send(
        self,
        method: str,
        path: str = "",
        body: Any = None,
        key: str | bool | None = True,
        text: str | None = None,
        root: str = ROOT,
    ) -> requests.Response:
        headers = {"Content-Type": "application/json"}
        if key:
            headers["CONFIDENT_API_KEY"] = self.key if key is True else key
        data = text if body is None else json.dumps(body)
        res = requests.request(
            method,
            self.base + root + path,
            data=data,
            headers=headers,
            timeout=35,
            allow_redirects=False,
        )
        if method == "POST" and not path and res.ok:
            self.made.append(res.json()["data"]["id"])
        return res

    def ok(self, method: str, path: str = "", body: Any = None, **kw: Any) -> Any:
        res = self.send(method, path, body, **kw)
        eq(res.status_code, 200, f"status of {method} {path} {body or ''} ({res.text[:120]})")
        eq(res.json().get("success"), True, "success")
        return res.json()["data"]

    def error(
        self, statuses: tuple[int, ...], method: str, path: str = "", body: Any = None, **kw: Any
    ) -> requests.Response:
        res = self.send(method, path, body, **kw)
        what = f"{method} {path} {body if body is not None else kw or ''}"
        true(res.status_code in statuses, f"{what}: status {res.status_code}, want {statuses}")
        true("json" in res.headers.get("Content-Type", ""), f"{what}: error is not JSON")
        out = res.json()
        true(
            out.get("success") is False and isinstance(out.get("error"), str) and out["error"],
            f"{what}: not an error envelope: {res.text[:120]}",
        )
        return res

    def body(self, **kw: Any) -> Record:
        return {"name": self.name(), "transport": "HTTP", "url": self.url, **kw}

    def hits(self) -> list[Message]:
        return [headers for path, headers in Listener.seen if self.tag in path]

    def connected(self) -> tuple[str, Any]:
        id_ = self.http(url=self.mcp)
        out = self.call("connect", id_)
        true(out["connected"] and out["availableTools"], f"connect gave no tools: {out}")
        return id_, out

    def clean_up(self) -> None:
        for project in self.projects:
            self.sdk.projects.delete(project)
        for id_ in self.made:
            try:
                self.send("DELETE", f"/{id_}")
            except requests.RequestException:
                return
