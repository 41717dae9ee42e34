//! Parts of a request, refused with our own errors where axum's would be plain text.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use http::{HeaderMap, header, request::Parts};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use mcp_core::{
    Headers,
    registry::{API_KEY_HEADER, InvalidInput, PROJECT_HEADER, USER_HEADER_PREFIX, read_input},
};
use serde::de::DeserializeOwned;

use crate::{Error, Principal, Registry};

const DISCARD_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A key from `CONFIDENT_API_KEY` or `Authorization: Bearer`, acting in `X-Project-Id` if it may.
impl FromRequestParts<Registry> for Principal {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, registry: &Registry) -> Result<Self, Error> {
        authenticate(registry, &parts.headers).await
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
    registry.authenticate(key, project.transpose()?).await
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

fn api_key(headers: &HeaderMap) -> Option<&str> {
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
pub(crate) async fn read_body(request: Request, limit: usize) -> Result<bytes::Bytes, Error> {
    let mut body = request.into_body();
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(&mut body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            // Most clients read no reply until they have sent all, and would see only a reset.
            let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, discard));
            Err(Error::TooLarge(limit))
        }
        _ => Err(InvalidInput::general("the body broke off or took over 30 s to arrive").into()),
    }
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

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let query = axum::extract::Query::try_from_uri(&parts.uri).map_err(|rejection| {
            let cause = std::error::Error::source(&rejection).map(ToString::to_string);
            let cause = cause.unwrap_or_default();
            match cause.split_once(": ") {
                Some(("failed", _)) => InvalidInput::new("failed", "must be `true` or `false`"),
                Some(("outcome", _)) => InvalidInput::new("outcome", "is no outcome of a call"),
                Some((name, _)) => InvalidInput::new(name, "must be a whole number, not negative"),
                None => InvalidInput::general(format!("the query cannot be read: {cause}")),
            }
        })?;
        Ok(Self(query.0))
    }
}
