"""Signs in to a gateway with the official Python SDK, and calls `notes_read`.

The page to visit goes to standard error. Usage: sign_in_client.py GATEWAY_URL
"""

import asyncio
import sys

from mcp import Client
from mcp.client.oauth import BrowserAuth


async def show(page: str) -> None:
    print(page, file=sys.stderr, flush=True)


async def main(url: str) -> None:
    async with Client(url, auth=BrowserAuth("Python SDK", open_url=show)) as client:
        result = await client.call_tool("notes_read", {})
        print(result.content[0].model_dump()["text"])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
