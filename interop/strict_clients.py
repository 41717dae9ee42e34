"""Lists and uses all that an MCP server offers with the official Python SDK.

The SDK raises at whatever it does not accept. Prints how many tools it called.

Usage: MCP_REGISTRY_API_KEY=KEY strict_clients.py URL auto|legacy
"""

import asyncio
import os
import sys

from fastmcp import Client


async def use_everything(url: str, mode: str) -> int:
    async with Client(url, auth=os.environ["MCP_REGISTRY_API_KEY"], mode=mode) as client:
        session = client.session
        tools = (await session.list_tools()).tools
        for tool in tools:
            await session.call_tool(tool.name, {})
        for prompt in (await session.list_prompts()).prompts:
            await session.get_prompt(prompt.name)
        for resource in (await session.list_resources()).resources:
            await session.read_resource(resource.uri)
        await session.list_resource_templates()
        return len(tools)


print(asyncio.run(use_everything(*sys.argv[1:3])))
