"""An OpenAI Agents SDK program. Takes `responses` or `chat`, then each server's command as JSON."""

import asyncio
import contextlib
import json
import sys

from agents import Agent, Runner, set_default_openai_api
from agents.mcp import MCPServerStdio


async def main(api: str, commands: list[list[str]]) -> None:
    set_default_openai_api("responses" if api == "responses" else "chat_completions")
    async with contextlib.AsyncExitStack() as stack:
        servers = []
        for program, *arguments in commands:
            server = MCPServerStdio(
                {"command": program, "args": arguments},
                cache_tools_list=True,
                client_session_timeout_seconds=60,
            )
            servers.append(await stack.enter_async_context(server))
        agent = Agent(name="worker", model="gpt-5", mcp_servers=servers)
        # Streamed, since a Chat Completions stream has usage only if someone asks.
        result = Runner.run_streamed(agent, "task", max_turns=1000)
        async for _ in result.stream_events():
            pass
        print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], [json.loads(word) for word in sys.argv[2:]]))
