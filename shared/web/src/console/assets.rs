//! The console's own files, which are compiled in.

use std::sync::LazyLock;

use axum::{Router, http::header, routing::get};
use sha2::{Digest, Sha256};

use super::ROOT;

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../../assets/console.css")),
    ("upload.js", "text/javascript; charset=utf-8", include_str!("../../assets/upload.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../assets/icon.svg")),
];

/// It changes with the content, so that browsers may keep an asset for good.
pub(super) fn address(name: &str) -> String {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| hex::encode(&Sha256::digest(ASSETS.map(|(.., content)| content).concat())[..6]));
    format!("{ROOT}/assets/{name}?v={}", *VERSION)
}

pub(super) fn routes() -> Router {
    ASSETS.into_iter().fold(Router::new(), |router, (name, media_type, content)| {
        let serve = move || async move {
            (
                [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=31536000, immutable")],
                content,
            )
        };
        router.route(&format!("{ROOT}/assets/{name}"), get(serve))
    })
}
