"""Uses one server with the official Python client, and prints all that it saw as JSON.

Usage: compare.py legacy|auto PLAN, where PLAN is the JSON that
tests/server/gateway/comparison.rs writes.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from pydantic_core import to_jsonable_python


async def elicit(context: Any, params: Any) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "A person"})


async def sample(context: Any, params: Any) -> types.CreateMessageResult:
    content = types.TextContent(type="text", text="A sample")
    return types.CreateMessageResult(role="assistant", model="scripted", content=content)


async def list_roots(context: Any) -> types.ListRootsResult:
    root = {"uri": "file:///project", "name": "project"}
    return types.ListRootsResult.model_validate({"roots": [root]})


async def call(client: Client, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    steps: list[float] = []

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        steps.append(progress)

    result = await client.call_tool(name, arguments, progress_callback=on_progress)
    if result.is_error:
        return {"failed": result.content}
    links = [block.uri for block in result.content if isinstance(block, types.ResourceLink)]
    read = [await client.read_resource(uri) for uri in links]
    return {
        "content": result.content,
        "structuredContent": result.structured_content,
        "progressed": bool(steps),
        "linked": [[part.uri for part in it.contents] for it in read],
    }


async def use(client: Client, plan: dict[str, Any]) -> dict[str, Any]:
    prefix = plan["prefix"]
    seen: dict[str, Any] = {"instructions": client.instructions}

    async def record(step: str, action: Awaitable[Any], field: str | None = None) -> None:
        try:
            result = await action
            seen[step] = getattr(result, field) if field else result
        except MCPError as error:
            seen[step] = {"failed": repr(error)}

    for name, arguments in plan["calls"].items():
        await record(f"call {name}", call(client, prefix + name, arguments))
    for name, arguments in plan["prompts"].items():
        await record(f"prompt {name}", client.get_prompt(prefix + name, arguments), "messages")
    await record("tools", client.list_tools(), "tools")
    await record("prompts", client.list_prompts(), "prompts")
    await record("templates", client.list_resource_templates(), "resource_templates")
    await record("resources", client.list_resources(), "resources")
    await record("read", client.read_resource(seen["resources"][0].uri), "contents")
    if completion := plan.get("completion"):
        prompt = types.PromptReference(type="ref/prompt", name=prefix + completion["prompt"])
        await record("complete", client.complete(prompt, completion["argument"]), "completion")
    return seen


async def main(mode: Any, plan: dict[str, Any]) -> dict[str, Any]:
    target = plan["target"]
    headers = {"Authorization": f"Bearer {target.get('key')}"}
    async with httpx2.AsyncClient(headers=headers, timeout=120) as http:
        transport = (
            streamable_http_client(target["url"], http_client=http)
            if "url" in target
            else stdio_client(StdioServerParameters(**target))
        )
        async with Client(
            transport,
            mode=mode,
            elicitation_callback=elicit,
            sampling_callback=sample,
            list_roots_callback=list_roots,
        ) as client:
            return await use(client, plan)


if __name__ == "__main__":
    found = asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
    print(json.dumps(to_jsonable_python(found, by_alias=True, exclude_none=True)))
