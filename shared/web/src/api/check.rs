//! Auditing the store.

use daybook_engine::Check;
use jiff::SignedDuration;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    extract::{AnyTenant, Call, Json, Query},
    problem::Result,
    route::{Route, route},
};

/// The step that passes it still ends well within the 30 seconds that API Gateway waits.
const PART_TIME: SignedDuration = SignedDuration::from_secs(15);

pub(super) fn routes() -> Vec<Route> {
    vec![route!(check_store, Operate)]
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Place {
    /// The `next` of the part before.
    after: Option<String>,
}

/// Check the store, a part at a time
///
/// It reads and verifies all that is stored, or all of the tenant that is named.
#[utoipa::path(get, path = "/api/check", tag = "operations", params(Place),
    responses((status = OK, description = "What this part read, and the faults that it found.", body = Check)))]
async fn check_store(call: Call<AnyTenant>, Query(place): Query<Place>) -> Result<Json<Check>> {
    let tenant = call.tenant.as_ref().map(|tenant| tenant.name.as_str());
    let after = place.after.as_deref().filter(|after| !after.is_empty());
    Ok(Json(call.engine.check(tenant, after, call.engine.now() + PART_TIME).await?))
}
