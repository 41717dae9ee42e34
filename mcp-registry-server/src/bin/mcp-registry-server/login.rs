//! Hands a new operator key to the person at the terminal, and to their `mcp-registry` command.

use std::{fs, io, net::SocketAddr, path::Path};

use mcp_core::{Secret, registry::Login};
use mcp_registry_server::Registry;

/// The registry hides the login's folder from commands only if it is there when the registry opens.
pub fn make_folder() {
    if let Some(folder) = Login::path().as_deref().and_then(Path::parent) {
        let _ = fs::create_dir_all(folder);
    }
}

/// Saves the key as the command line's login, and shows it. It is kept out of a log file, which a
/// launched command could read.
pub fn save_and_show(key: Secret, url: String) -> String {
    let shown = format!("Operator key, shown only this once:\n\n    {}\n\n", key.expose());
    let login = Login { url, api_key: key };
    let saved = Login::path().ok_or_else(|| io::Error::other("there is no home directory"));
    let saved = saved.and_then(|path| save_beside_earlier(&login, &path));
    let goes_to_file = fs::metadata("/dev/stdout").is_ok_and(|output| output.is_file());
    match saved {
        Ok(saved) if goes_to_file => {
            format!("A new operator key was made. It is not written to this file.\n{saved}")
        }
        Ok(saved) => shown + &saved,
        Err(error) => {
            format!("{shown}It could not be saved ({error}). Pass it in MCP_REGISTRY_API_KEY.\n")
        }
    }
}

/// An earlier login may hold the only copy of another registry's key.
fn save_beside_earlier(login: &Login, path: &Path) -> io::Result<String> {
    let mut report = format!(
        "`mcp-registry` will use it for {}: it is saved in {}\n",
        login.url,
        path.display()
    );
    if path.exists() {
        let now = jiff::Timestamp::now().as_millisecond();
        let earlier = path.with_extension(format!("before-{now}.json"));
        fs::rename(path, &earlier)?;
        report += &format!("The earlier login is now {}\n", earlier.display());
    }
    login.save(path).map(|()| report)
}

/// The saved login, if its key is one of this registry's.
pub async fn saved_for(registry: &Registry) -> Option<Login> {
    let login = Login::load(&Login::path()?).ok()??;
    registry.authenticate(login.api_key.expose(), None).await.ok().map(|_| login)
}

/// Keeps a saved login working when its registry starts on another port. The result says what
/// `mcp-registry` needs or will now do, unless that is as before.
pub async fn update_url(registry: &Registry, url: String) -> String {
    let (Some(path), Some(login)) = (Login::path(), saved_for(registry).await) else {
        let if_lost = match registry.config().operator_key {
            Some(_) => "",
            None => {
                "If the operator key is lost, `mcp-registry-server replace-operator-key` makes another.\n"
            }
        };
        return format!(
            "No login is saved for it, so `mcp-registry` needs MCP_REGISTRY_URL={url} and a key \
             in MCP_REGISTRY_API_KEY.\n{if_lost}\n"
        );
    };
    // Any other URL was put there by hand, and may lead through a proxy.
    let is_ours =
        login.url.strip_prefix("http://").is_some_and(|a| a.parse::<SocketAddr>().is_ok());
    if login.url == url || !is_ours {
        return String::new();
    }
    match (Login { url, api_key: login.api_key }).save(&path) {
        Ok(()) => format!("`mcp-registry` now uses this address in place of {}\n\n", login.url),
        Err(error) => format!("The saved login cannot be given this address ({error}).\n\n"),
    }
}
