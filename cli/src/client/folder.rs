//! A folder, reached through the same router as a deployment: as its owner, with no key or socket.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::Request,
};
use bytes::Bytes;
use daybook_courier::NetworkCourier;
use daybook_engine::{Caller, Engine, Host, Settings};
use daybook_readers::{database::LocalSecrets, postgres::Postgres};
use daybook_storage::{Storage, SystemClock};
use jiff::Timestamp;
use tower_service::Service;

use super::Response;
use crate::failure::{Failure, Result};

pub struct Folder {
    pub path: PathBuf,
    pub storage: Storage,
    pub engine: Engine,
    router: Router,
}

impl Folder {
    /// A folder that does not exist reads as empty, and is made only if `may_create`.
    pub fn open(path: &Path, now: Option<Timestamp>, may_create: bool) -> Result<Self> {
        let clock = Arc::new(now.map_or_default(SystemClock::starting_at));
        let storage = if may_create || path.exists() {
            Storage::embedded(path, clock.clone()).map_err(|error| Failure::of_file(path, error))?
        } else {
            Storage::memory(clock.clone())
        };
        let courier =
            NetworkCourier::from_environment(clock.clone(), None).map_err(|error| Failure::Usage(error.0))?;
        let engine = Engine::new(storage.clone(), Host::system(clock), Settings::default())
            .with_courier(Arc::new(courier))
            .with_databases(Arc::new(Postgres::new(LocalSecrets)));
        let router = daybook_web::api_router(engine.clone(), daybook_web::Options::default());
        Ok(Self { path: path.to_owned(), storage, engine, router })
    }

    pub(super) async fn send(&self, mut request: Request<Bytes>) -> Result<Response> {
        request.extensions_mut().insert(Caller::owner());
        let Ok(response) = self.router.clone().call(request.map(Body::from)).await;
        let (parts, body) = response.into_parts();
        Ok(Response::from_parts(parts, to_bytes(body, usize::MAX).await.map_err(Failure::because)?))
    }
}
