//! A route states once what it needs. The gate enforces that, and the OpenAPI document tells it.

use axum::routing::MethodRouter;
use daybook_engine::access::Permission;
use utoipa::openapi::{HttpMethod, OpenApi};

use crate::body::BODY_BYTES_MAX;

pub(crate) struct Route {
    pub path: String,
    pub handler: MethodRouter,
    /// Called only when the document is asked for, which keeps the start of a command quick.
    pub describe: fn() -> OpenApi,
    pub policy: Policy,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Policy {
    pub permission: Permission,
    pub body_bytes_max: usize,
    pub is_metered: bool,
    pub replays_itself: bool,
}

impl Policy {
    pub(crate) fn needing(permission: Permission) -> Self {
        Self { permission, body_bytes_max: BODY_BYTES_MAX, is_metered: true, replays_itself: false }
    }
}

impl Route {
    /// The engine keeps the `Idempotency-Key` in the very transaction that does the work.
    pub(crate) fn replaying_itself(mut self) -> Self {
        self.policy.replays_itself = true;
        self
    }

    /// Open even to a tenant that has spent its requests for the minute.
    pub(crate) fn unmetered(mut self) -> Self {
        self.policy.is_metered = false;
        self
    }

    pub(crate) fn taking_bytes(mut self, body_bytes_max: usize) -> Self {
        self.policy.body_bytes_max = body_bytes_max;
        self
    }
}

pub(crate) fn method_filter(methods: &[HttpMethod]) -> axum::routing::MethodFilter {
    use axum::routing::MethodFilter;
    match methods {
        [HttpMethod::Get] => MethodFilter::GET,
        [HttpMethod::Post] => MethodFilter::POST,
        [HttpMethod::Put] => MethodFilter::PUT,
        [HttpMethod::Patch] => MethodFilter::PATCH,
        [HttpMethod::Delete] => MethodFilter::DELETE,
        _ => unreachable!("a handler has one method, and it is one of these"),
    }
}

/// `route!(handler, Permission)`, for a handler that has `#[utoipa::path]`.
macro_rules! route {
    ($handler:ident, $permission:ident) => {{
        use utoipa::{OpenApi, Path};
        #[derive(OpenApi)]
        #[openapi(paths($handler))]
        struct Described;
    type Declared = pastey::paste!([<__path_ $handler>]);
        $crate::route::Route {
            path: Declared::path(),
            handler: axum::routing::on($crate::route::method_filter(&Declared::methods()), $handler),
            describe: Described::openapi,
            policy: $crate::route::Policy::needing(daybook_engine::access::Permission::$permission),
        }
    }};
}

pub(crate) use route;
