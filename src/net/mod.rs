//! Where mcpops is itself a client: of an HTTP endpoint, an MCP server, or a command.

pub mod command;
pub mod http;
pub mod mcp;
