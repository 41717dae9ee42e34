"""The benchmark's agent run, written with Pydantic AI, with one pooled HTTP client for all runs.

`bench/src/agents.rs` describes the orders that it reads.
"""

import asyncio
import itertools
import sys
import time

import httpx2
import uvloop
from pydantic_ai import Agent, RunContext
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.usage import UsageLimits

LIMITS = UsageLimits(request_limit=100)
USERS = (f"user-{number}" for number in itertools.count())


def token_of(run: RunContext[str]) -> str:
    return f"{run.deps}.4f9c2b7e1d8a4c3f9b6e5d2a7c1f8e3b"


async def lane(agent: Agent[str, str], end: float, script: str) -> list[int]:
    latencies: list[int] = []
    while not latencies or time.monotonic() < end:
        user, start = next(USERS), time.monotonic()
        result = await agent.run(f"{user} {script}", deps=user, usage_limits=LIMITS)
        latencies.append(round((time.monotonic() - start) * 1e6))
        if result.output != f"done {user}":
            raise RuntimeError(f"{user} got the answer {result.output!r}")
    return latencies


async def main(url: str) -> None:
    async with httpx2.AsyncClient() as http:
        toolset = MCPToolset[str](url, auth=token_of, http_client=http)
        agent = Agent("openai-chat:gpt-4o", deps_type=str, toolsets=[toolset])
        while order := await asyncio.to_thread(sys.stdin.readline):
            length, concurrency, script = order.strip().split(" ", 2)
            end = time.monotonic() + int(length) / 1000
            lanes = await asyncio.gather(
                *(lane(agent, end, script) for _ in range(int(concurrency)))
            )
            print(*itertools.chain(*lanes), flush=True)


uvloop.run(main(sys.argv[1]))
