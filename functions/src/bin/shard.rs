//! Computes one shard of a run, and stages its result with a conditional put.

use daybook_functions::{Error, worker};
use daybook_storage::Lane;

#[tokio::main]
async fn main() -> Result<(), Error> {
    worker::serve(&[Lane::Today, Lane::History]).await
}
