//! What one caller may do with one server. Listing and calling ask the same questions here.

use std::sync::Arc;

use mcp_core::{
    Headers,
    registry::{InvalidInput, Role},
};

use super::{Client, NO_SUCH_SERVER, Server};
use crate::{CallError, Error, identity::Principal, store::UpstreamSignIn};

/// Who is asking, and the values of their `X-Upstream-*` headers under the names that a server
/// would get.
#[derive(Clone)]
pub(crate) struct Caller {
    pub who: Principal,
    pub user_headers: Headers,
    pub client: Client,
}

impl Caller {
    /// Every one of `user_headers` must be meant for this server: leaving one out would have the
    /// caller act as someone else without knowing.
    pub fn access(&self, server: &Arc<Server>, user_headers: Headers) -> Result<Access, CallError> {
        let who = &self.who;
        if let Some(denial) = server.denial(who) {
            return Err(server.refusal(denial));
        }
        if server.damage.is_some() {
            return Err(CallError::Refused(server.describe_damage()));
        }
        check_user_headers(server, &user_headers).map_err(CallError::Refused)?;
        let credentials = Credentials::of(user_headers).or_sign_in(who, server);
        let credentials =
            credentials.map_err(|_| CallError::sign_in_required(&server.settings.name))?;
        Ok(Access {
            who: who.clone(),
            server: server.clone(),
            credentials,
            client: self.client.clone(),
            _checked: (),
        })
    }
}

/// Whose credentials a session with a server has.
#[derive(Clone)]
pub(crate) enum Credentials {
    /// Those of the record.
    Stored,
    /// The caller's own headers, in place of the stored ones of the same names.
    CallerHeaders(Headers),
    /// The tokens from the caller's own sign-in.
    SignedIn(UpstreamSignIn),
}

/// Proof that a caller may use a server, with the credentials to use.
#[derive(Clone)]
pub(crate) struct Access {
    pub who: Principal,
    pub server: Arc<Server>,
    pub credentials: Credentials,
    pub client: Client,
    _checked: (),
}

impl Credentials {
    fn of(user_headers: Headers) -> Self {
        if user_headers.is_empty() { Self::Stored } else { Self::CallerHeaders(user_headers) }
    }

    /// An editor may lend credentials to the connect route only where there is no other way to
    /// learn a server's tools. Callers of such a server are never shown the stored list.
    pub fn lent_by_editor(server: &Server, user_headers: &Headers) -> Result<Self, Error> {
        let checked = match server.required_headers().next() {
            _ if user_headers.is_empty() => Ok(()),
            Some(_) => check_user_headers(server, user_headers),
            None => {
                Err("this server requires no user header, so connect takes no `X-Upstream-*`"
                    .into())
            }
        };
        checked.map_err(InvalidInput::general)?;
        Ok(Self::of(user_headers.clone()))
    }

    /// Whether they are one caller's, so that what the server says is for that caller alone.
    pub fn is_personal(&self) -> bool {
        !matches!(self, Self::Stored)
    }
}

impl Access {
    pub fn has_full_grant(&self) -> bool {
        self.who.has_full_grant(&self.server.id)
    }

    /// Whether no rule stands between the caller and any tool.
    pub fn has_no_tool_restrictions(&self) -> bool {
        let settings = &self.server.settings;
        self.has_full_grant() && settings.tools.admits_all() && !settings.pinned
    }
}

/// Why someone may not use a server.
#[derive(Clone, Copy)]
enum Denial {
    NotGranted,
    Disabled,
    OperatorsOnly,
}

impl Server {
    /// The one place that decides whether a server is granted, enabled and safe to run.
    fn denial(&self, who: &Principal) -> Option<Denial> {
        if who.grant(&self.id).is_none() {
            Some(Denial::NotGranted)
        } else if self.settings.disabled {
            Some(Denial::Disabled)
        } else {
            (!self.may_run_for(who)).then_some(Denial::OperatorsOnly)
        }
    }

    fn refusal(&self, denial: Denial) -> CallError {
        CallError::Refused(match denial {
            Denial::NotGranted => return NO_SUCH_SERVER.into(),
            Denial::Disabled => format!("MCP server `{}` is disabled", self.settings.name),
            Denial::OperatorsOnly => self.describe_operators_only(),
        })
    }

    pub(crate) fn is_usable_by(&self, who: &Principal) -> bool {
        self.denial(who).is_none()
    }

    /// Whether they may use the server, and both its filter and their grant admit this tool.
    pub(crate) fn allows_tool(&self, who: &Principal, tool: &str) -> bool {
        self.admits(who, tool) && self.is_usable_by(who)
    }

    /// Like [`Self::allows_tool`]. A tool that is not theirs looks as if no tool had the name `asked`.
    pub(crate) fn authorize(
        &self,
        who: &Principal,
        tool: &str,
        asked: &str,
    ) -> Result<(), CallError> {
        if !self.admits(who, tool) {
            return Err(CallError::unknown_tool(asked));
        }
        self.denial(who).map_or(Ok(()), |denial| Err(self.refusal(denial)))
    }

    fn admits(&self, who: &Principal, tool: &str) -> bool {
        self.settings.tools.admits(tool)
            && who.grant(&self.id).is_some_and(|tools| tools.admits(tool))
    }

    fn may_run_for(&self, who: &Principal) -> bool {
        !self.is_command()
            || who.role() == Role::Operator
            || !self.commands.are_for_operators_only()
    }

    pub(crate) fn check_may_run_for(&self, who: &Principal) -> Result<(), Error> {
        if self.may_run_for(who) {
            Ok(())
        } else {
            Err(Error::Forbidden(self.describe_operators_only()))
        }
    }

    fn describe_operators_only(&self) -> String {
        format!(
            "MCP server `{}` is a command, and this registry cannot confine commands, so only an \
             operator's key may use it; starting the registry with --allow-unconfined-commands \
             accepts the risk",
            self.settings.name
        )
    }

    pub(crate) fn takes_header(&self, name: &str) -> bool {
        self.settings.user_headers.iter().any(|taken| taken.eq_ignore_ascii_case(name))
    }

    /// The user headers that have no stored value, which a caller must supply.
    pub(crate) fn required_headers(&self) -> impl Iterator<Item = &str> {
        let is_stored = |name: &str| {
            self.settings.http().is_some_and(|http| {
                http.headers.get(name).is_some_and(|value| !value.expose().trim().is_empty())
                    || http.client_credentials.is_some()
                        && name.eq_ignore_ascii_case("authorization")
            })
        };
        self.settings.user_headers.iter().map(String::as_str).filter(move |name| !is_stored(name))
    }
}

fn check_user_headers(server: &Server, supplied: &Headers) -> Result<(), String> {
    let name = &server.settings.name;
    for (header, value) in supplied.iter() {
        if !server.takes_header(header) {
            return Err(format!("MCP server `{name}` does not take `X-Upstream-{header}`"));
        }
        if value.expose().trim().is_empty() {
            return Err(format!("the header `X-Upstream-{header}` is empty"));
        }
    }
    match server.required_headers().find(|header| supplied.get(header).is_none()) {
        Some(header) => Err(format!(
            "MCP server `{name}` needs your own credential; send it as `X-Upstream-{header}`"
        )),
        None => Ok(()),
    }
}
