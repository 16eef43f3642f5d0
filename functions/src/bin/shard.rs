//! Computes one shard of a run, and stages its result with a conditional put.

use daybook_engine::Engine;
use daybook_functions::{Error, worker};

#[tokio::main]
async fn main() -> Result<(), Error> {
    worker::serve(Engine::shard_worker).await
}
