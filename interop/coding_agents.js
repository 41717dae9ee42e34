// Runs a coding agent with no network: its model is a script here, which calls one tool of the MCP
// server in CONFIG. Prints the tool's result as the model got it.
// Usage: MCP_REGISTRY_API_KEY=KEY coding_agents.js claude-code|codex|gemini CONFIG TOOL EMPTY_DIRECTORY
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";

const [agent, configFile, tool, home] = process.argv.slice(2);
const config = readFileSync(configFile, "utf8");
const packages = join(import.meta.dirname, "node_modules");
/** @type {unknown} */
let result;

/** @param {any[] | undefined} tools */
const wanted = (tools) => tools?.find((it) => it.name?.endsWith(tool));

/** @param {any} request */
function anthropic(request) {
  const blocks = request.messages.flatMap((/** @type {any} */ message) => message.content);
  result ??= blocks.find((/** @type {any} */ block) => block.type === "tool_result")?.content;
  const name = !result && wanted(request.tools)?.name;
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = { id: "msg_1", type: "message", role: "assistant", model: request.model, content: [], usage };
  const block = name ? { type: "tool_use", id: "toolu_1", name, input: {} } : { type: "text", text: "" };
  const delta = name ? { type: "input_json_delta", partial_json: "{}" } : { type: "text_delta", text: "Done." };
  return [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: name ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

/** @param {any} request */
function openai(request) {
  result ??= request.input.find((/** @type {any} */ item) => item.type === "function_call_output")?.output;
  // Codex puts each server's tools in a namespace, which a call must name.
  const group = !result && request.tools.find((/** @type {any} */ it) => wanted(it.tools));
  const item = group
    ? { type: "function_call", call_id: "call_1", namespace: group.name, name: wanted(group.tools).name, arguments: "{}" }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done." }] };
  return [
    { type: "response.created", response: { id: "resp_1" } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id: "resp_1" } },
  ];
}

/** @param {any} request */
function google(request) {
  const parts = request.contents.flatMap((/** @type {any} */ content) => content.parts);
  result ??= parts.find((/** @type {any} */ part) => part.functionResponse)?.functionResponse.response;
  const name = !result && wanted(request.tools?.[0]?.functionDeclarations)?.name;
  const part = name ? { functionCall: { name, args: {} } } : { text: "Done." };
  return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }];
}

const routes = { "/messages": anthropic, "/responses": openai, ":streamGenerateContent": google };
const model = createServer(async (request, response) => {
  const path = request.url?.split("?")[0] ?? "";
  const play = Object.entries(routes).find(([ending]) => path.endsWith(ending))?.[1];
  if (!play || request.method !== "POST") return void response.writeHead(404).end();
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of play(JSON.parse(await text(request)))) {
    response.write(`${"type" in event ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
  }
  response.end();
});
await once(model.listen(0, "127.0.0.1"), "listening");
const origin = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (model.address()).port}`;

/** @param {string} path @param {string} contents */
function write(path, contents) {
  mkdirSync(dirname(join(home, path)), { recursive: true });
  writeFileSync(join(home, path), contents);
}

/** Each writes the agent's settings, and returns its command and environment.
 * @type {Record<string, () => [string[], Record<string, string>]>} */
const setUp = {
  "claude-code"() {
    write("work/.mcp.json", config);
    write(".claude/settings.json", JSON.stringify({ enableAllProjectMcpServers: true }));
    const program = join(packages, `@anthropic-ai/claude-code-${process.platform}-${process.arch}/claude`);
    const env = {
      ANTHROPIC_BASE_URL: origin,
      ANTHROPIC_API_KEY: "test-key",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_AUTOUPDATER: "1",
      ENABLE_TOOL_SEARCH: "false",
    };
    return [[program, "-p", "go", "--allowedTools", "mcp__registry"], env];
  },
  codex() {
    const settings = [
      'model = "mock"',
      'model_provider = "mock"',
      "check_for_update_on_startup = false",
      "analytics = { enabled = false }",
      "feedback = { enabled = false }",
      "features = { plugins = false, apps = false }",
      `model_providers.mock = { name = "mock", base_url = "${origin}/v1", wire_api = "responses" }`,
    ];
    write(".codex/config.toml", [...settings, config].join("\n"));
    // Without `required`, Codex would not wait for the tools on a busy machine.
    const options = ['default_tools_approval_mode="approve"', "required=true"];
    const flags = options.flatMap((option) => ["-c", `mcp_servers.registry.${option}`]);
    const program = join(packages, "@openai/codex/bin/codex.js");
    return [[process.execPath, program, "exec", "--skip-git-repo-check", ...flags, "go"], {}];
  },
  gemini() {
    const settings = {
      privacy: { usageStatisticsEnabled: false },
      telemetry: { enabled: false },
      general: { enableAutoUpdate: false },
      security: { folderTrust: { enabled: false }, auth: { selectedType: "gemini-api-key" } },
    };
    write(".gemini/settings.json", JSON.stringify({ ...JSON.parse(config), ...settings }));
    const flags = ["-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", "go"];
    const env = { GOOGLE_GEMINI_BASE_URL: origin, GEMINI_API_KEY: "test-key" };
    return [[process.execPath, join(packages, ".bin/gemini"), ...flags], env];
  },
};

const cwd = join(home, "work");
mkdirSync(cwd);
const [[program, ...args], own] = setUp[agent]();
// The proxy is the model's server too, which turns away whatever else the agent tries to reach.
const offline = { HTTP_PROXY: origin, HTTPS_PROXY: origin, NO_PROXY: "127.0.0.1,localhost" };
const { PATH, MCP_REGISTRY_API_KEY } = process.env;
const env = { HOME: home, PATH, MCP_REGISTRY_API_KEY, ...offline, ...own };
const child = spawn(program, args, { cwd, env, stdio: ["ignore", process.stderr, process.stderr], timeout: 300_000 });
const [status] = await once(child, "exit");
model.close();
console.log(JSON.stringify(result ?? null));
process.exitCode = status === 0 ? 0 : 1;
