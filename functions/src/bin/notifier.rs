//! Delivers notices to subscribers.

use daybook_functions::{Error, worker};
use daybook_storage::Lane;

#[tokio::main]
async fn main() -> Result<(), Error> {
    worker::serve(&[Lane::Notices]).await
}
