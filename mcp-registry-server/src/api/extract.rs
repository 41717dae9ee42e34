//! Parts of a request, refused with our own errors where axum's would be plain text.

use std::time::Duration;

use axum::{
    body::HttpBody,
    extract::{FromRequest, FromRequestParts, Request},
};
use bytes::Bytes;
use http::{HeaderMap, header, request::Parts};
use http_body_util::BodyExt;
use mcp_core::{
    Headers,
    registry::{
        API_KEY_HEADER, Door, InvalidInput, PROJECT_HEADER, USER_HEADER_PREFIX, read_input,
    },
};
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use crate::{Error, Principal, Registry, calls::Context};

const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A key from `CONFIDENT_API_KEY` or `Authorization: Bearer`, acting in `X-Project-Id` if it may.
impl FromRequestParts<Registry> for Principal {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, registry: &Registry) -> Result<Self, Error> {
        match parts.extensions.remove() {
            Some(who) => Ok(who),
            None => authenticate(registry, &parts.headers).await,
        }
    }
}

pub(crate) async fn authenticate(
    registry: &Registry,
    headers: &HeaderMap,
) -> Result<Principal, Error> {
    let key = api_key(headers).ok_or(Error::Unauthorized(
        "send an API key as `Authorization: Bearer KEY` or in the `CONFIDENT_API_KEY` header",
    ))?;
    let project = headers.get(PROJECT_HEADER).filter(|id| !id.is_empty());
    let project = project.map(|id| id.to_str().map_err(|_| Error::NotFound("project")));
    Ok(registry.authenticate(key, project.transpose()?).await?.through(Door::Api))
}

/// The caller's `X-Upstream-*` headers, under the names that a server would get.
pub(crate) fn user_headers(headers: &HeaderMap) -> Result<Headers, Error> {
    let mut supplied = Headers::new();
    for (header, value) in headers {
        let Some(name) = header.as_str().strip_prefix(USER_HEADER_PREFIX) else { continue };
        let value = value.to_str().ok().filter(|_| supplied.get(name).is_none());
        value.and_then(|value| supplied.insert(name, value).ok()).ok_or_else(|| {
            InvalidInput::new(header.as_str(), "is repeated, is not ASCII, or cannot be passed on")
        })?;
    }
    Ok(supplied)
}

pub(crate) fn api_key(headers: &HeaderMap) -> Option<&str> {
    let text = |name: &str| str::from_utf8(headers.get(name)?.as_bytes()).ok();
    text(API_KEY_HEADER).filter(|key| !key.is_empty()).or_else(|| {
        let (scheme, key) = text(header::AUTHORIZATION.as_str())?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(key)
    })
}

/// A JSON object, whatever the content type says: `curl -d` sends the wrong one.
pub(crate) struct Body<T>(pub T);

/// A [`Body`] that may be left out.
pub(crate) struct OptionalBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Registry> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, registry: &Registry) -> Result<Self, Error> {
        Ok(Self(read_input(&read_body(request, registry.config().max_body_bytes).await?)?))
    }
}

impl<T: DeserializeOwned + Default> FromRequest<Registry> for OptionalBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, registry: &Registry) -> Result<Self, Error> {
        let body = read_body(request, registry.config().max_body_bytes).await?;
        let is_absent = matches!(body.trim_ascii(), b"" | b"null");
        Ok(Self(if is_absent { T::default() } else { read_input(&body)? }))
    }
}

/// The whole body, if it is at most `limit` bytes and comes in good time.
pub(crate) async fn read_body(request: Request, limit: usize) -> Result<Bytes, Error> {
    read(request.into_body(), limit, |_| Ok(())).await
}

/// An MCP message or a call's arguments, which count against the caller's share of memory.
pub(crate) async fn read_message(
    registry: &Registry,
    context: &Context,
    body: axum::body::Body,
) -> Result<Bytes, Error> {
    read(body, registry.config().limits.max_message_bytes, |size| {
        context.permit.reserve_request(size)
    })
    .await
}

/// `reserve` is told the size that the body has at least, before that much is held.
async fn read(
    mut body: axum::body::Body,
    limit: usize,
    reserve: impl Fn(usize) -> Result<(), Error>,
) -> Result<Bytes, Error> {
    let broken =
        || Error::from(InvalidInput::general("the body broke off or took over 30 s to arrive"));
    let reserve =
        |size: usize| if size > limit { Err(Error::TooLarge(limit)) } else { reserve(size) };
    let reading = async {
        let declared = body.size_hint().lower().try_into().unwrap_or(usize::MAX);
        reserve(declared)?;
        let mut whole = Vec::new();
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(|_| broken())?.into_data().unwrap_or_default();
            if declared > 0 && data.len() == declared {
                return Ok(data);
            }
            reserve(whole.len() + data.len())?;
            whole.reserve_exact(declared.saturating_sub(whole.len()));
            whole.extend_from_slice(&data);
        }
        Ok(whole.into())
    };
    let outcome =
        tokio::time::timeout(BODY_TIMEOUT, reading).await.unwrap_or_else(|_| Err(broken()));
    if let Err(Error::TooLarge(_) | Error::Busy(_)) = outcome {
        // Most clients read no reply until they have sent all, and would see only a reset.
        let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, discard));
    }
    outcome
}

/// The ids in the path. One that cannot be read names nothing.
pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|_| Error::NotFound("id"))
    }
}

/// The query string, whose parameters are mostly text or whole numbers.
pub(crate) struct Query<T>(pub T);

impl<T: DeserializeOwned + IntoParams, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        query.map(Self).map_err(|error| {
            let Some(name) = error.path().iter().next().map(ToString::to_string) else {
                return InvalidInput::general(format!("the query cannot be read: {error}")).into();
            };
            let is_known = T::into_params(|| None).iter().any(|parameter| parameter.name == name);
            let problem = match name.as_str() {
                _ if !is_known => "is no parameter of this route",
                "failed" | "allProjects" => "must be `true` or `false`",
                "outcome" => "is no outcome of a call",
                _ => "must be a whole number, not negative",
            };
            InvalidInput::new(name, problem).into()
        })
    }
}
