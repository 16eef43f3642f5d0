//! The HTTP API and the console: one router for API Gateway, for `daybook serve`, and for commands in process.

pub mod api;
mod body;
pub mod console;
mod extract;
mod gate;
mod openapi;
mod problem;
mod replay;
mod route;

use std::sync::{Arc, LazyLock};

use axum::{
    Json, Router,
    http::{Method, StatusCode, Uri},
    middleware,
    routing::get,
};
use daybook_engine::{Engine, access::RequestMeter};

pub use body::BODY_BYTES_MAX;
pub use extract::{List, PAGE_ITEMS_MAX};
pub use openapi::openapi;
pub use problem::Problem;

pub const TENANT_HEADER: &str = "X-Tenant-UUID";
pub const IDEMPOTENCY_HEADER: &str = "Idempotency-Key";
pub const CHECKSUM_HEADER: &str = "X-Checksum-SHA256";

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// For each tenant, over all processes.
    pub requests_per_minute_max: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { requests_per_minute_max: 1_200_000 }
    }
}

/// The [API](api_router) and the console.
pub fn router(engine: Engine, options: Options) -> Router {
    console::beside(api_router(engine.clone(), options), engine)
}

/// Everything under `/api/` needs a key. Code in the same process may instead attach a
/// [`daybook_engine::Caller`] to its request, as an extension.
pub fn api_router(engine: Engine, options: Options) -> Router {
    static DOCUMENT: LazyLock<utoipa::openapi::OpenApi> = LazyLock::new(openapi);
    let meter = RequestMeter::new(options.requests_per_minute_max);
    let gate = Arc::new(gate::Gate { engine, meter });
    let mut router = Router::new()
        .route("/health", get(health))
        .route("/health/", get(health))
        .route("/openapi.json", get(async || Json(&*DOCUMENT)));
    for route in api::routes() {
        let gated = route
            .handler
            .route_layer(middleware::from_fn_with_state((gate.clone(), route.policy), gate::pass));
        let path = route.path.trim_end_matches('/');
        router = router.route(path, gated.clone()).route(&format!("{path}/"), gated);
    }
    router.fallback(no_such_route).method_not_allowed_fallback(no_such_method)
}

/// Say that the service is up
#[utoipa::path(get, path = "/health", tag = "operations", responses((status = OK, description = "It is up.", body = Object)))]
async fn health() -> Json<serde_json::Value> {
    Json(serde_json::json!({ "status": "ok", "version": env!("CARGO_PKG_VERSION") }))
}

async fn no_such_route(uri: Uri) -> Problem {
    Problem::not_found(format!("there is nothing at {}; /openapi.json lists the routes", uri.path()))
}

async fn no_such_method(method: Method, uri: Uri) -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
}
