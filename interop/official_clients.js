// Uses a fake with the official SDKs, and prints what each made of it as a JSON array.
// Usage: official_clients.js model ORIGIN | server ORIGIN CLIENT_ID CLIENT_SECRET
import Anthropic from "@anthropic-ai/sdk";
import { ClientCredentialsProvider } from "@modelcontextprotocol/sdk/client/auth-extensions.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import OpenAI from "openai";

/**
 * One turn in each wire format, whole and streamed.
 * @param {string} origin
 * @returns {Promise<unknown[]>} The text, tool and arguments of each.
 */
async function askModel(origin) {
  const openai = new OpenAI({ baseURL: `${origin}/v1`, apiKey: "test-key" });
  const anthropic = new Anthropic({ baseURL: origin, apiKey: "test-key" });
  const chat = { model: "m", messages: [{ role: /** @type {const} */ ("user"), content: "Sum?" }] };
  const input = { model: "m", input: "Sum?" };
  const limited = { ...chat, max_tokens: 100 };

  const completions = [
    await openai.chat.completions.create(chat),
    await openai.chat.completions.stream(chat).finalChatCompletion(),
  ].map(({ choices: [{ message }] }) => {
    const call = message.tool_calls?.[0];
    return call?.type === "function" && [message.content, call.function.name, JSON.parse(call.function.arguments)];
  });
  const responses = [
    await openai.responses.create(input),
    await openai.responses.stream(input).finalResponse(),
  ].map(({ output: [message, call] }) => {
    const part = message.type === "message" ? message.content[0] : undefined;
    return part?.type === "output_text" && call.type === "function_call" && [part.text, call.name, JSON.parse(call.arguments)];
  });
  const messages = [
    await anthropic.messages.create(limited),
    await anthropic.messages.stream(limited).finalMessage(),
  ].map(({ content: [text, call] }) => text.type === "text" && call.type === "tool_use" && [text.text, call.name, call.input]);
  return [...completions, ...responses, ...messages];
}

/**
 * Calls `add` over Streamable HTTP and legacy SSE, each time with a new token.
 * @param {string} origin
 * @param {string} clientId
 * @param {string} clientSecret
 * @returns {Promise<unknown[]>} The content of each result.
 */
async function callServer(origin, clientId, clientSecret) {
  const options = () => ({ authProvider: new ClientCredentialsProvider({ clientId, clientSecret }) });
  const results = [];
  for (const transport of [
    new StreamableHTTPClientTransport(new URL("/mcp", origin), options()),
    new SSEClientTransport(new URL("/sse", origin), options()),
  ]) {
    const client = new Client({ name: "interop", version: "1.0.0" });
    await client.connect(transport);
    results.push((await client.callTool({ name: "add", arguments: { a: 7, b: 5 } })).content);
    await client.close();
  }
  return results;
}

const [fake, origin, clientId, clientSecret] = process.argv.slice(2);
console.log(JSON.stringify(await (fake === "model" ? askModel(origin) : callServer(origin, clientId, clientSecret))));
