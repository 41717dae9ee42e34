"""Makes one Pydantic AI run on Temporal, with its default settings, and prints how it ended.

Arguments: Temporal's address, the workflow's id, the MCP server's URL and the prompt.
"""

import asyncio
import sys

from pydantic_ai import Agent
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.usage import UsageLimits
from temporalio import workflow
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

TOO_LARGE = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_PAYLOADS_TOO_LARGE
ADDRESS, WORKFLOW_ID, SERVER_URL, PROMPT = sys.argv[1:]
AGENT = Agent(
    "openai-chat:test-model",
    name="desk",
    toolsets=[MCPToolset(SERVER_URL, id="shop")],
    capabilities=[TemporalDurability()],
)


@workflow.defn
class Desk:
    @workflow.run
    async def run(self, prompt: str) -> str:
        return (await AGENT.run(prompt, usage_limits=UsageLimits(request_limit=100))).output


async def main() -> None:
    client = await Client.connect(ADDRESS, plugins=[PydanticAIPlugin()])
    async with Worker(
        client,
        task_queue=WORKFLOW_ID,
        workflows=[Desk],
        plugins=[AgentPlugin(AGENT)],
        workflow_runner=UnsandboxedWorkflowRunner(),
        # Otherwise a busy machine trips the deadlock detector.
        debug_mode=True,
    ):
        run = await client.start_workflow(Desk.run, PROMPT, id=WORKFLOW_ID, task_queue=WORKFLOW_ID)
        calls = 0
        async for event in run.fetch_history_events(wait_new_event=True):
            activity = event.activity_task_scheduled_event_attributes.activity_type.name
            calls += activity.endswith("__call_tool")
            failure = event.workflow_task_failed_event_attributes
            # Temporal would retry such a task for ever.
            if failure.cause == TOO_LARGE:
                await run.terminate()
                print(f"stuck after {calls} calls: {failure.failure.message}")
                return
        print(await run.result())


asyncio.run(main())
