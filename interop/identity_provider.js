// `oidc-provider` as a company's identity provider, on loopback. It prints its issuer, and then reads the
// registry's redirect URI from standard input. Its sign-in page has a link for each of two accounts.
import { once } from "node:events";
import { createServer } from "node:http";

import Provider from "oidc-provider";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
console.log(issuer);
const [redirectUri] = await once(process.stdin, "data");

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "registry",
      client_secret: "p:a+s%s w/x",
      grant_types: ["authorization_code", "refresh_token"],
      redirect_uris: [String(redirectUri).trim()],
    },
  ],
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  features: { devInteractions: { enabled: false } },
  rotateRefreshToken: true,
  findAccount: (_context, sub) => ({
    accountId: sub,
    claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true, groups: ["staff"] }),
  }),
});

const serveOidc = provider.callback();
server.on("request", async (request, response) => {
  const url = new URL(request.url ?? "", issuer);
  if (!url.pathname.startsWith("/interaction/")) return serveOidc(request, response);
  const accountId = url.searchParams.get("account");
  if (!accountId) {
    response.setHeader("content-type", "text/html");
    return void response.end('<a href="?account=ann">ann</a> <a href="?account=bob">bob</a>');
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: "registry" });
  grant.addOIDCScope(String(params.scope));
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
});
console.log("ready");
