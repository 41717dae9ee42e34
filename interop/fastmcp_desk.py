"""A FastMCP server on stdio with one of each feature, and a tool that asks a question."""

from dataclasses import dataclass

from fastmcp import Context, FastMCP

server = FastMCP("desk", instructions="Greet people by name.")


@dataclass
class Visitor:
    name: str


@server.tool
async def add(a: int, b: int, ctx: Context) -> int:
    """Adds two numbers."""
    await ctx.report_progress(1, 1)
    return a + b


@server.tool
async def greet(ctx: Context) -> str:
    """Asks for a name."""
    answer = await ctx.elicit("Who is there?", response_type=Visitor)
    return f"Hello, {answer.data.name}" if answer.action == "accept" else answer.action


@server.prompt
def welcome(name: str) -> str:
    return f"Welcome {name}."


@server.resource("desk://hours")
def hours() -> str:
    return "9 to 5"


@server.resource("desk://rooms/{number}")
def room(number: int) -> str:
    return f"Room {number}"


if __name__ == "__main__":
    server.run(show_banner=False)
