"""A FastMCP server behind OAuth, whose issuer agrees to every sign-in. It prints its URL."""

import socket

import uvicorn
from fastmcp import FastMCP
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from fastmcp.server.dependencies import get_access_token
from mcp.server.auth.settings import ClientRegistrationOptions

listener = socket.create_server(("127.0.0.1", 0))
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
issuer = InMemoryOAuthProvider(
    base_url=origin, client_registration_options=ClientRegistrationOptions(enabled=True)
)
server = FastMCP("fastmcp-oauth", auth=issuer)


@server.tool
def whoami() -> str:
    """Names the caller's sign-in, and expires its token so that the next call needs a refresh."""
    token = get_access_token()
    if token is None:
        raise PermissionError
    del issuer.access_tokens[token.token]
    return token.client_id


if __name__ == "__main__":
    print(f"{origin}/mcp", flush=True)
    app = server.http_app(path="/mcp")
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run(sockets=[listener])
