//! The stylesheet, the script and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::response::IntoResponse;
use http::{Uri, header};
use sha2::{Digest, Sha256};

use crate::{Error, api::extract::Path};

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// Changes with the assets, so that a browser can keep them for good.
pub(super) static VERSION: LazyLock<String> =
    LazyLock::new(|| hex::encode(&Sha256::digest(ASSETS.map(|(_, _, text)| text).concat())[..4]));

pub(super) async fn serve(Path(name): Path<String>, uri: Uri) -> Result<impl IntoResponse, Error> {
    let asset = ASSETS.into_iter().find(|(known, ..)| *known == name);
    let (_, content_type, text) = asset.ok_or(Error::NotFound("route"))?;
    // During an upgrade, a page from one replica may ask another for its assets.
    let is_current = uri.query() == Some(&VERSION);
    let keep = if is_current { "public, max-age=31536000, immutable" } else { "no-cache" };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, keep),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, text))
}
