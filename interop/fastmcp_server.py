"""A FastMCP server. Usage: fastmcp_server.py stdio|http|sse. Over HTTP it prints its URL."""

import socket
import sys
from typing import Literal

import uvicorn
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError

server = FastMCP("fastmcp-peer")


@server.tool
def add(a: int, b: int) -> int:
    """Adds two integers."""
    return a + b


@server.tool
def fail() -> str:
    """Always fails."""
    raise ToolError("the disk is full")


def serve_http(transport: Literal["http", "sse"], path: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}{path}", flush=True)
    app = server.http_app(path=path, transport=transport)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run(sockets=[listener])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["stdio"]:
            # The banner looks for a newer release on the internet.
            server.run(show_banner=False)
        case ["http"]:
            serve_http("http", "/mcp")
        case ["sse"]:
            serve_http("sse", "/sse")
        case _:
            sys.exit(__doc__)
