"""A server on the official Python SDK whose tools need Mcp-Param headers. It redirects /mcp to /mcp/. Takes a port."""

import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import MCPServer
from pydantic import Field

server = MCPServer("catalog")
items: dict[tuple[str, int], str] = {}


def header(name: str):
    return Field(json_schema_extra={"x-mcp-header": name})


@server.tool()
def get(region: Annotated[str, header("Read-Region")], sku: Annotated[int, header("Sku")]) -> dict[str, str]:
    return {"text": items.get((region, sku), "old")}


@server.tool()
def put(region: Annotated[str, header("Region")], sku: int, text: str) -> str:
    items[region, sku] = text
    return "done"


uvicorn.run(server.streamable_http_app(streamable_http_path="/mcp/"), host="127.0.0.1", port=int(sys.argv[1]))
