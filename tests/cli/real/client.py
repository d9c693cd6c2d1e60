"""The official Python client. Takes a URL, or a server's command, and prints what `echo` answers."""

import asyncio
import sys

from mcp import StdioServerParameters
from mcp.client.client import Client
from mcp.client.sse import sse_client


async def main(target: str, *arguments: str) -> None:
    if not target.startswith("http"):
        server = StdioServerParameters(command=target, args=list(arguments))
    else:
        server = sse_client(target) if target.endswith("/sse") else target
    async with Client(server) as client:
        await client.list_tools()
        result = await client.call_tool("echo", {"message": "hello"})
        print(result.content[0].text)


asyncio.run(main(*sys.argv[1:]))
