//! Moves journals and uploads into ledgers, and cleans up.

use daybook_functions::{Error, worker};
use daybook_storage::Lane;

#[tokio::main]
async fn main() -> Result<(), Error> {
    worker::serve(&[Lane::Posting]).await
}
