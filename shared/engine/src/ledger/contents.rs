//! The objects that make up a version of a ledger, as far as its manifest and pages can be read.

use daybook_compute::segment::Segment;
use daybook_model::{TenantId, Window};
use jiff::civil::Date;

use super::{
    Manifest, Pin,
    days::{Child, Damage, Day, Days, Page},
};
use crate::{
    Engine, Kind, Result,
    check::{Form, Object},
};

const INDEX_AFFECTS: &str = "posting and importing events; no figure";

impl Engine {
    /// With `windows`, only those that it takes to read them. One that cannot be read is listed
    /// too, without what lies beneath it.
    pub(crate) async fn ledger_objects(
        &self,
        tenant: &TenantId,
        pin: &Pin,
        windows: Option<&[Window]>,
    ) -> Result<Vec<Object>> {
        let Some(key) = &pin.manifest else { return Ok(Vec::new()) };
        let mut objects = vec![Object::new(key, Form::json::<Manifest>(), "all of the tenant's events")];
        let ledger = match self.ledger_at(tenant, pin).await {
            Err(error) if error.kind == Kind::Damaged => return Ok(objects),
            ledger => ledger?,
        };
        let is_wanted = |span: &Window| windows.is_none_or(|all| all.iter().any(|one| one.overlaps(span)));
        let mut files = Vec::new();
        let enter = |child: &Child| {
            is_wanted(&child.summary.span).then(|| objects.push(page_object(child))).is_some()
        };
        let visit = |days: &Days| {
            for (&date, day) in days {
                let live = day.live.iter().filter(|segment| is_wanted(&segment.span));
                files.extend(live.map(|segment| live_object(segment, date)));
                files.extend(windows.is_none().then(|| history(day, date)).into_iter().flatten());
            }
        };
        ledger.walk(Damage::IsPassedOver, enter, visit).await?;
        objects.extend(files);
        let index = ledger.manifest.index.iter().filter(|_| windows.is_none());
        objects.extend(
            index.map(|run| Object::new(&run.key, Form::Index(tenant.clone(), run.clone()), INDEX_AFFECTS)),
        );
        Ok(objects)
    }
}

fn page_object(Child { key, summary }: &Child) -> Object {
    Object::new(key, Form::json::<Page>(), format!("the events of {} to {}", summary.first, summary.last))
}

fn live_object(segment: &Segment, date: Date) -> Object {
    let rows = segment.rows;
    Object::segment(
        segment,
        format!("events of {date} ({rows}): live figures, and making or verifying that day's reports"),
    )
}

fn history(day: &Day, date: Date) -> Vec<Object> {
    let affects = format!("replaced and voided events of {date}: correcting, restoring and `diff`");
    let retired = day.retired.iter().map(|segment| Object::segment(segment, &affects));
    let remnants =
        day.remnants.iter().map(|remnant| Object::file(&remnant.file, "the totals of purged events"));
    retired.chain(remnants).collect()
}
