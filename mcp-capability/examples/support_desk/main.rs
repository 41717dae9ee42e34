//! A support desk as a web service: one agent for all users, replies that stream to the browser,
//! each user's own token for the shop, and refunds that wait for approval through a restart.
//!
//! It needs no network and no key, since the shop and the model are stand-ins:
//!
//! ```sh
//! cargo run -p mcp-capability --example support_desk -- /tmp/desk
//! curl -N localhost:3000/chat -H 'Authorization: Bearer ada-session' -d 'Refund order 1042.'
//! # Stop the service, and start it again. Then, with the id from `approval_needed`:
//! curl -N localhost:3000/calls/ID -H 'Authorization: Bearer ada-session' --json '"approve"'
//! curl localhost:3000/resolution -H 'Authorization: Bearer ada-session'
//! ```
//!
//! A second argument sets another address than `127.0.0.1:3000`.

mod desk;
mod stand_ins;
mod store;

use mcp_capability::BoxError;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let folder = std::env::args().nth(1).ok_or("name a folder to keep the conversations in")?;
    let (shop, model) = (stand_ins::shop(), stand_ins::model());
    let provider = stand_ins::provider(&model);
    let app = desk::app(provider, &shop.url(), stand_ins::sessions(), folder.as_ref())?;

    let address = std::env::args().nth(2).unwrap_or_else(|| "127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("The desk is at http://{}.", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}
