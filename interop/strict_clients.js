// Lists and uses all that an MCP server offers with an official TypeScript SDK, which throws at
// whatever it does not accept. Prints how many tools it called.
// Usage: MCP_REGISTRY_API_KEY=KEY strict_clients.js URL 1|legacy|auto
import * as second from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, mode] = [new URL(process.argv[2]), process.argv[3]];
const identity = { name: "interop", version: "1.0.0" };
const requestInit = { headers: { authorization: `Bearer ${process.env.MCP_REGISTRY_API_KEY}` } };

async function connect() {
  if (mode === "legacy" || mode === "auto") {
    const client = new second.Client(identity, { versionNegotiation: { mode } });
    await client.connect(new second.StreamableHTTPClientTransport(url, { requestInit }));
    return client;
  }
  const client = new Client(identity);
  await client.connect(new StreamableHTTPClientTransport(url, { requestInit }));
  return client;
}

const client = await connect();
const { tools } = await client.listTools();
for (const { name } of tools) {
  await client.callTool({ name, arguments: {} }).catch((cause) => {
    throw new Error(`the tool ${name} failed`, { cause });
  });
}
for (const { name } of (await client.listPrompts()).prompts) await client.getPrompt({ name });
for (const { uri } of (await client.listResources()).resources) await client.readResource({ uri });
await client.listResourceTemplates();
await client.close();
console.log(tools.length);
