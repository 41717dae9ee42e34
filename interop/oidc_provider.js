// An MCP server from the official SDK behind `oidc-provider`, both on loopback. Prints the server's
// URL. Its one tool, `whoami`, tells what the caller's token stands for and revokes it.
import { once } from "node:events";
import { createServer } from "node:http";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import Provider, { errors } from "oidc-provider";

/** @returns {Promise<[import("node:http").Server, string]>} A server and its origin. */
async function listen() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return [server, `http://127.0.0.1:${port}`];
}

const [issuerServer, issuer] = await listen();
const [mcpServer, origin] = await listen();
const resource = `${origin}/mcp`;
const metadataPath = "/.well-known/oauth-protected-resource/mcp";

const provider = new Provider(issuer, {
  clients: /** @type {const} */ (["client_secret_basic", "client_secret_post"]).map((method) => ({
    client_id: method,
    client_secret: "p:a+s%s w/x",
    token_endpoint_auth_method: method,
    grant_types: ["client_credentials"],
    response_types: [],
  })),
  scopes: ["openid", "offline_access", "tools"],
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_context, indicator) {
        if (indicator !== resource) throw new errors.InvalidTarget();
        return { scope: "tools", audience: resource };
      },
    },
  },
});

const serveOAuth = provider.callback();
issuerServer.on("request", async (request, response) => {
  if (!request.url?.startsWith("/interaction/")) return serveOAuth(request, response);
  // The user signs in and agrees to everything.
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: "user-1", clientId: String(params.client_id) });
  grant.addOIDCScope(String(params.scope));
  grant.addResourceScope(resource, "tools");
  const result = { login: { accountId: "user-1" }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
});

mcpServer.on("request", async (request, response) => {
  if (request.url === metadataPath) {
    const metadata = { resource, authorization_servers: [issuer], scopes_supported: ["tools"] };
    return void response.end(JSON.stringify(metadata));
  }
  const value = request.headers.authorization?.replace("Bearer ", "") ?? "";
  const token = (await provider.ClientCredentials.find(value)) ?? (await provider.AccessToken.find(value));
  if (!token || token.aud !== resource) {
    const challenge = `Bearer resource_metadata="${origin}${metadataPath}"`;
    return void response.writeHead(401, { "WWW-Authenticate": challenge }).end();
  }
  const server = new McpServer({ name: "guarded", version: "1" });
  server.registerTool("whoami", {}, async () => {
    const text = `${"accountId" in token ? token.accountId : token.clientId} ${token.scope}`;
    await token.destroy();
    return { content: [{ type: "text", text }] };
  });
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response);
});

console.log(resource);
