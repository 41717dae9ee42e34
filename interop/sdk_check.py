"""Checks a registry with the real `confident-ai` Python SDK.

    sdk_check.py BASE_URL OPERATOR_KEY MCP_SERVER_URL

MCP_SERVER_URL is a Streamable HTTP server on loopback that needs no key and has a tool. Apart
from it, the only URL ever registered is this script's own listener, which answers 404.
Nothing else may write to the default project during a run. What a check creates, it deletes.
"""

import logging
import sys
import threading
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

from sdk_checks import changes, projects, records, wire  # noqa: F401
from sdk_checks.harness import CHECKS, Context, Listener


def main(arguments: list[str]) -> int:
    # An empty base URL would make the SDK fall back to the hosted service.
    if len(arguments) != 3 or not urlsplit(arguments[0]).hostname:
        print(__doc__, file=sys.stderr)
        return 2
    base, key, mcp = arguments
    logging.disable(logging.CRITICAL)
    listener = ThreadingHTTPServer(("127.0.0.1", 0), Listener)
    threading.Thread(target=listener.serve_forever, daemon=True).start()

    failed = 0
    for mode, check in CHECKS:
        context = Context(
            base.rstrip("/"), key, mcp, f"http://127.0.0.1:{listener.server_port}", mode
        )
        try:
            check(context)
        except Exception as error:  # noqa: BLE001 (one check must not stop the others)
            failed += 1
            print(f"FAIL {check.__name__} [{mode}]: {error!r:.400}")
        finally:
            context.clean_up()
    print(f"{len(CHECKS) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
