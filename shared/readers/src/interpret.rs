//! Columns of text to events. Each step works on whole columns.

mod asides;
mod checks;
mod cleaning;
mod fields;
mod instants;
mod times;
mod typed;

use std::{borrow::Cow, sync::Arc};

use daybook_compute::batch::Batch;
use daybook_model::{event, nearest, quoted};
use foldhash::HashMap;

use crate::{
    columns,
    evidence::Evidence,
    findings::Findings,
    plan::Plan,
    problems::{Problem, Problems},
    rows::Rows,
};

pub(crate) use checks::{filters, wanted_values};
pub(crate) use fields::{DEFAULT_TYPE, stored_name};
pub(crate) use typed::typed_events;

#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    File(&'a Prior),
    /// A program sent it, so it has no conventions to settle.
    Request,
}

/// What is known of a file before a block is parsed.
pub(crate) enum Prior {
    SoFar(Evidence),
    Settled(Arc<Evidence>),
}

impl Prior {
    fn with(&self, own: &Evidence) -> Cow<'_, Evidence> {
        match self {
            Self::Settled(all) => Cow::Borrowed(all),
            Self::SoFar(earlier) => {
                let mut known = earlier.clone();
                known.merge(own);
                Cow::Owned(known)
            }
        }
    }
}

/// The events of a block. As an iterator it gives a batch for each recipient.
#[derive(Default)]
pub struct Events {
    pub batch: Batch,
    /// The rows of each recipient that has some.
    pub recipients: Vec<(usize, Vec<u32>)>,
}

impl Events {
    /// Without `recipients`, every row is the first one's.
    fn new(batch: Batch, recipients: Option<Vec<u32>>) -> Self {
        let recipients = recipients.unwrap_or_default();
        let first = recipients.first().copied().unwrap_or(0);
        if recipients.iter().all(|recipient| *recipient == first) {
            return Self { recipients: vec![(first as usize, (0..batch.rows() as u32).collect())], batch };
        }
        let mut rows_of: HashMap<usize, Vec<u32>> = HashMap::default();
        for (recipient, row) in recipients.into_iter().zip(0..) {
            rows_of.entry(recipient as usize).or_default().push(row);
        }
        let mut recipients: Vec<_> = rows_of.into_iter().collect();
        recipients.sort_unstable();
        Self { batch, recipients }
    }
}

impl IntoIterator for Events {
    type Item = (usize, Batch);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        let Self { batch, recipients } = self;
        match recipients[..] {
            [(only, _)] => vec![(only, batch)],
            _ => recipients.into_iter().map(|(recipient, rows)| (recipient, batch.take(rows))).collect(),
        }
        .into_iter()
    }
}

/// There are none at all if there is a problem.
pub(crate) fn events(mut rows: Rows, origin: Origin, plan: &Plan, findings: &mut Findings) -> Events {
    let mut moments = times::read(&rows, origin, plan, findings);
    if let Some(keep) = asides::sort_out(&rows, &moments, plan, findings) {
        rows.retain(&keep);
        columns::retain(&mut moments.rows, &keep);
    }
    cleaning::clean(&mut rows, origin, plan, findings);
    if let Some(keep) = selected(&rows, plan) {
        findings.filtered_rows += keep.iter().filter(|kept| !**kept).count() as u64;
        rows.retain(&keep);
        columns::retain(&mut moments.rows, &keep);
    }
    if rows.len() == 0 {
        return Events::default();
    }
    let recipients = recipients(&rows, plan, &mut findings.problems);
    let mut batch = fields::assemble(&rows, origin, plan, findings);
    instants::Instants::resolve(moments, &rows, recipients.as_deref(), origin, plan, findings)
        .add_to(&mut batch);
    drop_empty_columns(&mut batch);
    // A group's tenants, however many, are checked together.
    let catalogues: Option<Vec<u32>> = recipients.as_ref().map(|recipients| {
        recipients.iter().map(|recipient| plan.first_with_same_catalogue[*recipient as usize]).collect()
    });
    for (recipient, batch) in Events::new(batch.clone(), catalogues) {
        checks::check(&batch, recipient as u32, rows.place, origin, plan, findings);
    }
    if findings.problems.is_empty() { Events::new(batch, recipients) } else { Events::default() }
}

/// Which rows pass the mapping's `where`, unless all do.
fn selected(rows: &Rows, plan: &Plan) -> Option<Vec<bool>> {
    let filter = Some(&plan.mapping().filter).filter(|filter| !filter.is_empty())?;
    let mut keep = vec![true; rows.len()];
    checks::narrow(&mut keep, filter, |name| Some(&rows.field(name)?.column));
    keep.contains(&false).then_some(keep)
}

/// Each row's recipient, if a column names them.
fn recipients(rows: &Rows, plan: &Plan, problems: &mut Problems) -> Option<Vec<u32>> {
    let name = plan.tenant.as_ref()?;
    let field = rows.field_or_empty(name);
    let found = field.column.map(|tenant| plan.recipient_named.get(tenant).copied());
    for row in (0..rows.len()).filter(|row| found[*row].is_none()) {
        problems.add(rows.place_of(row), || {
            let tenant = field.text(row);
            let problem = match nearest(&tenant, plan.request.recipients.iter().map(|(name, _)| name)) {
                _ if tenant.is_empty() => Problem::new("the tenant is missing", "fill it in"),
                Some(near) => {
                    Problem::new("is not an active tenant", format!("did you mean {}?", quoted(&near)))
                }
                None => Problem::new("is not an active tenant", "create or enable it first"),
            };
            field.blame(row, problem)
        });
    }
    Some(found.into_iter().map(Option::unwrap_or_default).collect())
}

fn drop_empty_columns(batch: &mut Batch) {
    let empty =
        batch.columns().filter(|(name, column)| *name != event::ID && columns::count_filled(column) == 0);
    for name in empty.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
        batch.remove(&name);
    }
}
