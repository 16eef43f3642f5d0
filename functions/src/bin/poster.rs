//! Moves journals and uploads into ledgers, pulls feeds, and cleans up.

use std::sync::Arc;

use daybook_engine::Engine;
use daybook_functions::{Error, secrets::SecretsManager, worker};
use daybook_readers::postgres::Postgres;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let postgres = Postgres::new(SecretsManager::from_environment()?);
    worker::serve_with(&daybook_functions::start().await?.with_databases(Arc::new(postgres)), Engine::poster)
        .await
}
