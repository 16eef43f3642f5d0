//! Plans runs, validates their staged results, and publishes them.

use daybook_functions::{Error, worker};
use daybook_storage::Lane;

#[tokio::main]
async fn main() -> Result<(), Error> {
    worker::serve(&[Lane::Runs]).await
}
