//! Stand-ins for your sign-in, your MCP server and your model provider.

use std::collections::HashMap;

use mcp_capability::{Api, HttpProvider};
use mcp_testkit::{FakeServer, FakeTool, Reply, ScriptedModel, Turn, json};

use super::desk::User;

const USERS: [&str; 2] = ["ada", "bob"];

pub fn sessions() -> HashMap<String, User> {
    let user = |id: &str| User { id: id.into(), shop_token: format!("{id}-shop-token") };
    USERS.into_iter().map(|id| (format!("{id}-session"), user(id))).collect()
}

/// Pays each refund to the user whose token it comes with.
pub fn shop() -> FakeServer {
    let refund = FakeTool::from_fn("refund", |call| {
        let user = call.token().unwrap_or_default().trim_end_matches("-shop-token");
        Reply::text(format!("Paid {} cents to {user}.", call.arguments()["cents"]))
    });
    let shop = FakeServer::new().tool(refund);
    sessions().into_values().fold(shop, |shop, user| shop.require_token(user.shop_token))
}

/// Answers every message with a refund, and then says how that went.
pub fn model() -> ScriptedModel {
    ScriptedModel::from_fn(|request| {
        let last = request.tool_results().pop().unwrap_or_default();
        if request.prompt() == "How was this resolved?" {
            Turn::text(json!({"summary": last, "refunded": last.contains("Paid")}).to_string())
        } else if request.turn() % 2 == 0 {
            Turn::text("I will refund that.").and_call("refund", json!({"cents": 1999}))
        } else {
            Turn::text(last)
        }
    })
}

pub fn provider(model: &ScriptedModel) -> HttpProvider {
    HttpProvider::new(Api::OpenAiChat, "scripted").base_url(model.base_url())
}
