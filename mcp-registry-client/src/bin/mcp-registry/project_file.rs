//! `dump` and `apply`.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use mcp_registry_client::{ApplyRequest, Plan, PlanStep};

use crate::{
    audit::with_changes,
    context::Context,
    output::{self, count},
};

const MAX_FILE_BYTES: u64 = 16 << 20;

pub async fn dump(context: &Context) -> Result<()> {
    let dump = context.client().await?.dump().await?;
    context.show(&dump, || dump.text.clone())?;
    if !dump.variables.is_empty() {
        let variables = dump.variables.join(", ");
        context.hint(format!("To apply this, pass --keep-secrets or set {variables}."));
    }
    Ok(())
}

#[derive(Args)]
pub struct Apply {
    /// A file as `dump` writes it, or `-` for standard input
    file: PathBuf,
    /// Show the plan and change nothing. Fail if there is anything to do
    #[arg(long)]
    dry_run: bool,
    /// Also remove the servers and groups that the file lacks
    #[arg(long)]
    prune: bool,
    /// Keep a stored secret where its variable is not set
    #[arg(long)]
    keep_secrets: bool,
    /// Do not ask first. Nothing is asked without a terminal either
    #[arg(short, long)]
    yes: bool,
}

impl Apply {
    pub async fn run(self, context: &Context) -> Result<()> {
        let failed = || format!("cannot apply {}", self.file.display());
        let mut request =
            ApplyRequest::new(read(&self.file).with_context(failed)?).variables_from_env();
        let asks = !self.yes && !self.dry_run && !context.json && output::has_terminal();
        (request.prune, request.keep_secrets) = (self.prune, self.keep_secrets);
        request.dry_run = self.dry_run || asks;
        let client = context.client().await?;
        let plan = client.apply(&request).await.with_context(failed)?;
        context.show(&plan, || describe(&plan))?;
        if !plan.unlisted.is_empty() {
            context.hint(format!(
                "Not in the file, and kept without --prune: {}",
                plan.unlisted.join(", ")
            ));
        }
        if plan.steps.is_empty() {
            return Ok(());
        }
        let changes = count(plan.steps.len(), "change");
        if self.dry_run {
            bail!("the registry differs from the file by {changes}");
        }
        if asks {
            output::ask(&format!("Make {changes}?"))?;
            (request.dry_run, request.plan) = (false, Some(plan.digest));
            client.apply(&request).await.with_context(failed)?;
        }
        context.hint(format!("Made {changes}."));
        Ok(())
    }
}

/// UTF-8, or what a byte-order mark announces: Windows PowerShell's `>` writes UTF-16.
fn read(path: &Path) -> Result<String> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over the limit of {MAX_FILE_BYTES} bytes");
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged, "it is not UTF-8; save it as UTF-8");
    Ok(text.into_owned())
}

fn describe(plan: &Plan) -> String {
    let step = |PlanStep { action, name, changes }: &PlanStep| {
        let (kind, verb) = action.split_once('.').unwrap_or_default();
        with_changes(&format!("{verb} {kind} {name}"), if verb == "delete" { &[] } else { changes })
    };
    if plan.steps.is_empty() {
        "Nothing to change.".into()
    } else {
        plan.steps.iter().map(step).collect()
    }
}
