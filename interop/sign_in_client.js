// Signs in to a gateway with the official TypeScript SDK, or through mcp-remote, and calls `notes_read`.
// The page to visit goes to standard error. Usage: sign_in_client.js GATEWAY_URL [MCP_REMOTE_SCRIPT]
import { once } from "node:events";
import { createServer } from "node:http";

import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, bridge] = process.argv.slice(2);

async function signIn() {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (listener.address());
  const redirectUrl = `http://127.0.0.1:${port}/callback`;
  /** @type {Record<string, any>} */
  const saved = {};
  /** @type {import("@modelcontextprotocol/sdk/client/auth.js").OAuthClientProvider} */
  const authProvider = {
    redirectUrl,
    clientMetadata: { client_name: "TypeScript SDK", redirect_uris: [redirectUrl] },
    clientInformation: () => saved.client,
    saveClientInformation: (client) => void (saved.client = client),
    tokens: () => saved.tokens,
    saveTokens: (tokens) => void (saved.tokens = tokens),
    codeVerifier: () => saved.verifier,
    saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
    redirectToAuthorization: (page) => console.error(page.href),
  };
  const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
  const [first, comingBack] = [transport(), once(listener, "request")];
  await new Client({ name: "interop", version: "1.0.0" }).connect(first).catch((error) => {
    if (!(error instanceof UnauthorizedError)) throw error;
  });
  const [request, response] = await comingBack;
  response.end("Signed in.");
  await first.finishAuth(new URL(request.url, redirectUrl).searchParams.get("code") ?? "");
  listener.close().closeAllConnections();
  // The SDK must now renew the token by itself. Windows that share their tokens all do so at once.
  saved.tokens.access_token = "expired";
  const windows = Array.from({ length: 4 }, () => new Client({ name: "window", version: "1.0.0" }));
  await Promise.all(windows.map((window) => window.connect(transport())));
  await Promise.all(windows.map((window) => window.close()));
  saved.tokens.access_token = "expired";
  return transport();
}

const env = /** @type {Record<string, string>} */ (process.env);
const client = new Client({ name: "interop", version: "1.0.0" });
const transport = bridge
  ? new StdioClientTransport({ command: process.execPath, args: [bridge, url], env })
  : await signIn();
await client.connect(transport, { timeout: 300_000 });
const { content } = /** @type {any} */ (await client.callTool({ name: "notes_read" }));
console.log(content[0].text);
await client.close();
