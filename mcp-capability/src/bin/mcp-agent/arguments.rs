//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueHint};
use clap_complete::Shell;

const ENVIRONMENT: &str = "\
Environment:
  OPENAI_API_KEY, OPENAI_BASE_URL        for openai and openai-chat
  ANTHROPIC_API_KEY, ANTHROPIC_BASE_URL  for anthropic
  GOOGLE_API_KEY, GOOGLE_GEMINI_BASE_URL for google
  XAI_API_KEY, XAI_BASE_URL              for xai
  MCP_AUTHORIZATION_TOKEN                the bearer token for a single --mcp
  MCP_CLIENT_SECRET                      the secret of --client-id
  BROWSER                                the command that opens a sign-in page

Examples:
  mcp-agent --model openai:gpt-6.1-sol --mcp https://mcp.example.com/mcp 'What is new?'
  mcp-agent --model anthropic:claude-sonnet-4-6 --mcp-config .mcp.json 'Summarize notes.txt'";

/// Answers a prompt with a model that can use the tools of MCP servers.
///
/// The answer goes to standard output, and the tool calls to standard error.
#[derive(Parser)]
#[command(name = "mcp-agent", version, after_help = ENVIRONMENT, arg_required_else_help = true)]
pub struct Arguments {
    /// The model; the provider is openai, openai-chat, anthropic, google or xai
    #[arg(long, short, value_name = "PROVIDER:NAME", required_unless_present = "completions")]
    pub model: Option<String>,

    /// A server's URL, or NAME=URL to give it an id and prefix its tools; repeatable
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url)]
    pub mcp: Vec<String>,

    /// An MCP client's config file; each server's name is its id and its tools' prefix; repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub mcp_config: Vec<PathBuf>,

    /// Let the provider connect to the servers where it can; it gets their URLs and tokens
    #[arg(long)]
    pub native: bool,

    /// Offer only this tool, by its server's own name for it; repeatable
    #[arg(long, value_name = "NAME")]
    pub allow_tool: Vec<String>,

    /// Let the model search for its tools, rather than read them all with every request
    #[arg(long)]
    pub tool_search: bool,

    /// Make every call without asking; on a terminal, only read-only tools are called unasked
    #[arg(long, short)]
    pub yes: bool,

    /// The system prompt
    #[arg(long, value_name = "TEXT")]
    pub instructions: Option<String>,

    /// The most model requests in the run [default: 50]
    #[arg(long, value_name = "COUNT")]
    pub max_requests: Option<u64>,

    /// The most tokens in one reply
    #[arg(long, value_name = "COUNT")]
    pub max_output_tokens: Option<u32>,

    /// Record each step in this file; the same command then resumes a run that was killed
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub journal: Option<PathBuf>,

    /// Print completions for this shell
    #[arg(long, value_name = "SHELL", hide = true)]
    pub completions: Option<Shell>,

    /// What to ask, or - to read it from standard input
    #[arg(required_unless_present = "completions")]
    pub prompt: Option<String>,

    #[command(flatten)]
    pub sign_in: crate::sign_in::Options,
}
