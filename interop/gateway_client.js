// Uses a gateway with the official TypeScript SDK, and prints what it found as JSON.
// Usage: MCP_REGISTRY_API_KEY=KEY gateway_client.js REGISTRY_URL
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

/** @param {string} path */
async function connect(path) {
  const client = new Client({ name: "interop", version: "1.0.0" });
  const requestInit = { headers: { authorization: `Bearer ${process.env.MCP_REGISTRY_API_KEY}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(path, process.argv[2]), { requestInit }));
  return client;
}

/** @param {any} result */
const text = (result) => result.content[0].text;

const merged = await connect("/mcp");
const { tools } = await merged.listTools();
const sum = text(await merged.callTool({ name: "sums_add", arguments: { a: 7, b: 5 } }));
const echo = text(await merged.callTool({ name: "everything_echo", arguments: { message: "hi" } }));
await merged.close();

const one = await connect("/mcp/everything");
let progress = 0;
const slow = { name: "trigger-long-running-operation", arguments: { duration: 0.3, steps: 3 } };
await one.callTool(slow, undefined, { onprogress: () => (progress += 1) });
const [{ uri }] = (await one.listResources()).resources;
const contents = (await one.readResource({ uri })).contents.length;
const messages = (await one.getPrompt({ name: "simple-prompt" })).messages.length;
await one.close();

const listed = ["everything_echo", "sums_add"].every((name) => tools.some((tool) => tool.name === name));
console.log(JSON.stringify({ listed, sum, echo, progress: progress > 0, contents, messages }));
