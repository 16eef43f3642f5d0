//! Plans runs, validates their staged results, and publishes them.

use daybook_engine::Engine;
use daybook_functions::{Error, worker};

#[tokio::main]
async fn main() -> Result<(), Error> {
    worker::serve(Engine::aggregator).await
}
