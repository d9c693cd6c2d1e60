// The official TypeScript client. Takes a URL, or a server's command, and prints what `echo` answers.
import { Client, SSEClientTransport, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [target, ...args] = process.argv.slice(2);
const Remote = target.endsWith("/sse") ? SSEClientTransport : StreamableHTTPClientTransport;
const transport = target.startsWith("http")
  ? new Remote(new URL(target))
  : new StdioClientTransport({ command: target, args });
const client = new Client({ name: "test", version: "1" });
await client.connect(transport);
await client.listTools();
const result = await client.callTool({ name: "echo", arguments: { message: "hello" } });
console.log(result.content[0].text);
await client.close();
