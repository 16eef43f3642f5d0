//! The HTTP API and the console, on the router that `daybook serve` uses.

use std::env;

use daybook_functions::{Deadline, Error, gateway};
use daybook_web::Options;
use lambda_http::{Request, RequestExt, service_fn};
use tracing::{Instrument, field};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let engine = &daybook_functions::start().await?;
    let options = Options { requests_per_minute_max: env::var("DAYBOOK_REQUESTS_PER_MINUTE")?.parse()? };
    let router = &daybook_web::router(engine.clone(), options);
    lambda_http::run(service_fn(|request: Request| async move {
        let deadline = Deadline::of(&request.lambda_context(), engine.now())?;
        let span = tracing::info_span!("request", method = %request.method(), path = request.uri().path(), tenant = field::Empty);
        gateway::answer(router.clone(), request, deadline).instrument(span).await
    }))
    .await
}
