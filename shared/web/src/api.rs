//! The routes under `/api/`, one module for each subject.

mod audit;
mod backfills;
mod check;
pub mod definitions;
pub mod events;
mod feeds;
pub mod imports;
mod keys;
mod query;
mod reports;
mod runs;
mod statistics;
pub mod subscriptions;
pub mod tenants;

use crate::route::Route;

pub(crate) fn routes() -> impl Iterator<Item = Route> {
    let subjects = [
        events::routes(),
        imports::routes(),
        reports::routes(),
        query::routes(),
        runs::routes(),
        backfills::routes(),
        definitions::routes(),
        tenants::routes(),
        feeds::routes(),
        statistics::routes(),
        subscriptions::routes(),
        keys::routes(),
        audit::routes(),
        check::routes(),
    ];
    subjects.into_iter().flatten()
}
