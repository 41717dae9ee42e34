//! Calling tools through the registry, reviewing their changes, and reading the call log.

use reqwest::Method;

use crate::{
    CallCountQuery, CallCounts, CallLog, CallQuery, Client, Headers, HistoryQuery,
    McpServerConnection, McpServers, Result, SignInLink, ToolApproval, ToolCall, ToolCallReport,
    ToolHistory, ToolMatches, ToolQuery, ToolReview, servers::SERVERS,
};

impl McpServers {
    /// Calls a tool of the server with this id or name, under the gateway's rules. For any role.
    ///
    /// A call that is refused or fails is `Ok`, with the reason in the report.
    pub async fn call_tool(&self, server: &str, call: ToolCall) -> Result<ToolCallReport> {
        self.call_tool_with(server, call, &Headers::new()).await
    }

    /// Likewise, with your own values for the server's `userHeaders`.
    pub async fn call_tool_with(
        &self,
        server: &str,
        call: ToolCall,
        user_headers: &Headers,
    ) -> Result<ToolCallReport> {
        let request = self.0.request(Method::POST, &[SERVERS, server, "call-tool"])?;
        request.json(&call).user_headers(user_headers).for_tool_call().send().await
    }

    /// The page at which this caller signs in to the server with this id or name. For any role.
    pub async fn sign_in_link(&self, server: &str) -> Result<SignInLink> {
        self.0.request(Method::POST, &[SERVERS, server, "sign-in"])?.send().await
    }

    /// The changes to a pinned server's tools that await approval.
    pub async fn review_tools(&self, id: &str) -> Result<ToolReview> {
        self.0.request(Method::GET, &[SERVERS, id, "pending-tools"])?.send().await
    }

    /// One page of what discoveries have found and editors have approved, newest first.
    pub async fn tool_history(&self, id: &str, query: HistoryQuery) -> Result<ToolHistory> {
        self.0.request(Method::GET, &[SERVERS, id, "tool-history"])?.query(&query).send().await
    }

    /// Accepts pending changes, and returns those that remain.
    ///
    /// With the `revision` of the review that was read, it fails if the tools have changed since.
    pub async fn approve_tools(&self, id: &str, approval: ToolApproval) -> Result<ToolReview> {
        self.0.request(Method::POST, &[SERVERS, id, "approve-tools"])?.json(&approval).send().await
    }

    /// Holds these tools of a pinned server for review again, and returns all pending changes.
    pub async fn withdraw_approval(&self, id: &str, tools: &[String]) -> Result<ToolReview> {
        let request = self.0.request(Method::POST, &[SERVERS, id, "withdraw-approval"])?;
        request.json(&serde_json::json!({"tools": tools})).send().await
    }

    /// The stored tools, with those that the gateway mends or leaves out. It reaches no server.
    pub async fn last_discovery(&self, id: &str) -> Result<McpServerConnection> {
        self.0.request(Method::GET, &[SERVERS, id, "last-discovery"])?.send().await
    }
}

impl Client {
    /// Finds tools among those that this key may call. For any role.
    pub async fn search_tools(&self, query: ToolQuery) -> Result<ToolMatches> {
        let request = self.request(Method::GET, &["tools", "search"])?;
        request.query(&query).with_call_timeout().send().await
    }

    /// One page of the project's call log, newest first.
    pub async fn calls(&self, query: CallQuery) -> Result<CallLog> {
        self.request(Method::GET, &["calls"])?.query(&query).send().await
    }

    /// The project's calls and errors over time.
    pub async fn call_counts(&self, query: CallCountQuery) -> Result<CallCounts> {
        self.request(Method::GET, &["calls", "counts"])?.query(&query).send().await
    }
}
