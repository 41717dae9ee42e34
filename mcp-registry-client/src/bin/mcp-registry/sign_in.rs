use anyhow::Result;
use clap::Args;
use mcp_core::{HttpUrl, browser};

use crate::context::Context;

#[derive(Args)]
pub struct SignIn {
    /// The server's name or id
    server: String,
    /// Only print the link
    #[arg(long)]
    no_browser: bool,
}

impl SignIn {
    pub async fn run(self, context: &Context) -> Result<()> {
        let link = context.client().await?.mcp_servers().sign_in_link(&self.server).await?;
        let url: HttpUrl = link.url.parse()?;
        context.show(&link, || url.expose_url().to_string())?;
        let opens =
            |mut command: std::process::Command| command.status().is_ok_and(|it| it.success());
        let has_opened =
            !self.no_browser && !context.json && browser::commands(&url).into_iter().any(opens);
        let step = if has_opened { "Go on in your browser" } else { "Open this link in a browser" };
        context.hint(format!(
            "{step}. If the registry asks for a key there, give the one that this command uses."
        ));
        Ok(())
    }
}
