//! The routes under `/api/`, one module for each subject.

mod audit;
pub mod definitions;
pub mod events;
mod keys;
pub mod tenants;

use crate::route::Route;

pub(crate) fn routes() -> impl Iterator<Item = Route> {
    let subjects =
        [events::routes(), definitions::routes(), tenants::routes(), keys::routes(), audit::routes()];
    subjects.into_iter().flatten()
}
