// Registers a server with a registry, and serves its gateway route on a free loopback port with a
// caller's key added, because the conformance suite cannot send one. It prints the URL.
// Usage: MCP_REGISTRY_API_KEY=OPERATOR_KEY keyed_gateway.js REGISTRY_URL SERVER_URL
import { createServer, request } from "node:http";
import { pipeline } from "node:stream";

const [registry, url] = process.argv.slice(2);

/**
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>} The `data` of the reply.
 */
async function api(path, body) {
  const headers = { authorization: `Bearer ${process.env.MCP_REGISTRY_API_KEY}` };
  const method = body ? "POST" : "GET";
  const reply = await fetch(`${registry}/v2/${path}`, { method, headers, body: JSON.stringify(body) });
  if (!reply.ok) {
    throw new Error(await reply.text());
  }
  return JSON.parse(await reply.text()).data;
}

const server = await api("mcp-servers", { name: "fixture", transport: "HTTP", url });
const [project] = (await api("projects")).projects;
const key = await api(`projects/${project.id}/api-keys`, { name: "suite", role: "caller" });

const proxy = createServer((incoming, outgoing) => {
  // `Host` and `Origin` pass unchanged, since the suite tests what the gateway makes of them.
  const headers = { ...incoming.headers, authorization: `Bearer ${key.value}` };
  const relayed = request(`${registry}/mcp/${server.id}`, { method: incoming.method, headers }, (reply) => {
    outgoing.writeHead(reply.statusCode ?? 502, reply.headers);
    pipeline(reply, outgoing, () => {});
  });
  relayed.on("error", () => outgoing.destroy());
  outgoing.on("close", () => outgoing.writableEnded || relayed.destroy());
  incoming.pipe(relayed);
});
proxy.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (proxy.address());
  console.log(`http://127.0.0.1:${port}/mcp`);
});
