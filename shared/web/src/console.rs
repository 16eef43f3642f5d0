//! The web console. It reads and changes everything by calling the API in process, as its visitor,
//! so roles, tenants, rate limits and the audit log are the API's own.

mod access;
mod assets;
mod calendar;
mod chart;
mod grid;
mod imports;
mod layout;
mod live;
mod metrics;
mod operations;
mod report;
mod revisions;
mod session;
mod subscriptions;
mod visit;
mod words;

use axum::{
    Extension, Router,
    handler::Handler,
    http::{HeaderValue, Method, header},
    middleware,
    response::{Redirect, Response},
    routing::{self, MethodFilter, MethodRouter},
};
use daybook_engine::Engine;

use crate::problem::Problem;

pub const ROOT: &str = "/console";

/// An upload's parts go straight to S3, hence the one source that is not the console itself.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
    connect-src 'self' https://*.amazonaws.com; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone)]
struct Console {
    engine: Engine,
    api: Router,
}

/// Something that needs a session.
struct Route {
    method: Method,
    path: &'static str,
    handler: MethodRouter,
}

impl Route {
    fn new<T: 'static>(method: Method, path: &'static str, handler: impl Handler<T, ()>) -> Self {
        let filter = MethodFilter::try_from(method.clone()).expect("axum knows every standard method");
        Self { method, path, handler: routing::on(filter, handler) }
    }
}

fn get<T: 'static>(path: &'static str, handler: impl Handler<T, ()>) -> Route {
    Route::new(Method::GET, path, handler)
}

fn post<T: 'static>(path: &'static str, handler: impl Handler<T, ()>) -> Route {
    Route::new(Method::POST, path, handler)
}

fn routes() -> impl Iterator<Item = Route> {
    let subjects = [
        session::routes(),
        report::routes(),
        calendar::routes(),
        revisions::routes(),
        live::routes(),
        metrics::routes(),
        imports::routes(),
        subscriptions::routes(),
        access::routes(),
        operations::routes(),
    ];
    subjects.into_iter().flatten()
}

/// Every route that needs a session, as in `GET /console/keys`.
pub fn targets() -> Vec<String> {
    routes().map(|route| format!("{} {ROOT}{}", route.method, route.path)).collect()
}

pub(crate) fn beside(api: Router, engine: Engine) -> Router {
    let no_such_page = async || Problem::not_found("there is no such page");
    let console = routes()
        .fold(Router::new(), |router, route| router.route(&format!("{ROOT}{}", route.path), route.handler))
        .route(&format!("{ROOT}/{{*rest}}"), routing::any(no_such_page))
        .route_layer(middleware::from_fn(session::admit))
        .merge(session::open_routes())
        .merge(assets::routes())
        .route("/", routing::get(async || Redirect::to(ROOT)))
        .route_layer(middleware::map_response(protect))
        .route_layer(Extension(Console { engine, api: api.clone() }));
    api.merge(console)
}

async fn protect(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
