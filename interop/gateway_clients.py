"""Uses a gateway with FastMCP or Pydantic AI, and prints what it found as JSON.

Usage: MCP_REGISTRY_API_KEY=KEY gateway_clients.py REGISTRY_URL auto|legacy|pydantic-ai
"""

import asyncio
import json
import os
import sys
from typing import Any

from fastmcp import Client
from pydantic_ai import Agent
from pydantic_ai.capabilities import MCP
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

KEY = os.environ["MCP_REGISTRY_API_KEY"]
CALLS: dict[str, dict[str, Any]] = {
    "sums_add": {"a": 7, "b": 5},
    "everything_echo": {"message": "hi"},
}


async def use_fastmcp(url: str, mode: str) -> dict[str, Any]:
    async with Client(f"{url}/mcp", auth=KEY, mode=mode) as merged:
        listed = CALLS.keys() <= {tool.name for tool in await merged.list_tools()}
        results = [await merged.call_tool(name, arguments) for name, arguments in CALLS.items()]
        total, echo = (result.content[0].model_dump()["text"] for result in results)

    steps: list[float] = []

    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        steps.append(progress)

    async with Client(f"{url}/mcp/everything", auth=KEY, mode=mode) as one:
        slow = {"duration": 0.3, "steps": 3}
        await one.call_tool("trigger-long-running-operation", slow, progress_handler=on_progress)
        contents = await one.read_resource((await one.list_resources())[0].uri)
        prompt = await one.get_prompt("simple-prompt")
    return {
        "listed": listed,
        "sum": total,
        "echo": echo,
        "progress": bool(steps),
        "contents": len(contents),
        "messages": len(prompt.messages),
    }


def call_both_tools(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    results = {
        part.tool_name: str(part.content)
        for part in messages[-1].parts
        if isinstance(part, ToolReturnPart)
    }
    if not results:
        return ModelResponse([ToolCallPart(name, arguments) for name, arguments in CALLS.items()])
    listed = CALLS.keys() <= {tool.name for tool in info.function_tools}
    found = {"listed": listed, "sum": results["sums_add"], "echo": results["everything_echo"]}
    return ModelResponse([TextPart(json.dumps(found))])


async def use_pydantic_ai(url: str) -> Any:
    gateway = MCP[None](f"{url}/mcp", headers={"Authorization": f"Bearer {KEY}"})
    agent = Agent(FunctionModel(call_both_tools), deps_type=type(None), capabilities=[gateway])
    return json.loads((await agent.run("Use both tools.")).output)


if __name__ == "__main__":
    registry, client = sys.argv[1:]
    using = use_pydantic_ai(registry) if client == "pydantic-ai" else use_fastmcp(registry, client)
    print(json.dumps(asyncio.run(using)))
