// Uses one server with the official TypeScript client, and prints all that it saw as JSON.
// Usage: compare.js legacy|auto PLAN, where PLAN is the JSON that tests/server/gateway/comparison.rs writes.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const mode = process.argv[2] === "auto" ? "auto" : "legacy";
const { target, prefix, calls, prompts, completion } = JSON.parse(process.argv[3]);
const capabilities = { elicitation: { form: {} }, sampling: {}, roots: {} };
const client = new Client({ name: "compare", version: "1.0.0" }, { capabilities, versionNegotiation: { mode } });
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { name: "A person" } }));
client.setRequestHandler("roots/list", () => ({ roots: [{ uri: "file:///project", name: "project" }] }));
client.setRequestHandler("sampling/createMessage", () => ({
  role: "assistant",
  model: "scripted",
  content: { type: "text", text: "A sample" },
}));
const requestInit = { headers: { authorization: `Bearer ${target.key}` } };
await client.connect(
  target.url
    ? new StreamableHTTPClientTransport(new URL(target.url), { requestInit })
    : new StdioClientTransport({ ...target, stderr: "ignore" }),
);

/** @type {Record<string, unknown>} */
const seen = {};

/** @param {string} step @param {() => Promise<unknown>} act */
async function record(step, act) {
  seen[step] = await act().catch((error) => ({ failed: String(error) }));
}

for (const [name, args] of Object.entries(calls)) {
  await record(`call ${name}`, async () => {
    let progressed = false;
    // The client reports each round of questions as progress of its own, which has no total.
    const onprogress = (/** @type {{total?: number}} */ { total }) => (progressed ||= total !== undefined);
    const result = await client.callTool({ name: prefix + name, arguments: args }, { onprogress });
    const links = result.content.flatMap((block) => (block.type === "resource_link" ? [block.uri] : []));
    const read = await Promise.all(links.map((uri) => client.readResource({ uri })));
    const linked = read.map(({ contents }) => contents.map(({ uri }) => uri));
    const { content, structuredContent, isError } = result;
    return isError ? { failed: content } : { content, structuredContent, progressed, linked };
  });
}
for (const [name, args] of Object.entries(prompts)) {
  await record(`prompt ${name}`, async () => (await client.getPrompt({ name: prefix + name, arguments: args })).messages);
}
await record("tools", async () => (await client.listTools()).tools);
await record("prompts", async () => (await client.listPrompts()).prompts);
await record("templates", async () => (await client.listResourceTemplates()).resourceTemplates);
await record("resources", async () => (await client.listResources()).resources);
await record("read", async () => (await client.readResource((await client.listResources()).resources[0])).contents);
if (completion) {
  const { prompt, argument } = completion;
  await record("complete", async () => (await client.complete({ ref: { type: "ref/prompt", name: prefix + prompt }, argument })).completion);
}
seen.instructions = client.getInstructions();
await client.close();
console.log(JSON.stringify(seen));
