//! Checks of each transaction, at the moment it lands.

use daybook_engine::{RunId, Trigger};
use daybook_storage::{Action, Item};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Records, Run, RunItem, period_of};
use crate::{
    Promise, Violation,
    history::Reading,
    world::{Errand, World},
};

const FINAL_STAGES: [&str; 4] = ["published", "unchanged", "superseded", "cancelled"];

#[derive(Deserialize)]
struct PublicationItem {
    latest: RunId,
    official: Option<Official>,
}

#[derive(Deserialize)]
struct Official {
    revision: u32,
}

#[derive(Deserialize)]
struct CleaningItem {
    fenced: Option<serde::de::IgnoredAny>,
}

fn value_of<T: DeserializeOwned>(item: &Item) -> T {
    #[derive(Deserialize)]
    struct Versioned<T> {
        value: T,
    }
    serde_json::from_slice::<Versioned<T>>(&item.body).expect("the item has the stored format").value
}

impl World {
    pub fn watch(&self, errand: &Errand, actions: &[Action]) -> Result<(), Violation> {
        let puts_in = |partition| {
            actions.iter().filter_map(move |action| match action {
                Action::Put(item, _) if item.key.partition.ends_with(partition) => Some(item),
                _ => None,
            })
        };
        let records = &mut *self.records.lock();
        for item in puts_in("/runs") {
            let writing = Reading { began_at: errand.began_at, ended_at: self.now() };
            self.watch_run(records, value_of(item), writing)?;
        }
        for PublicationItem { latest, official } in puts_in("/publications").map(value_of) {
            let published = records.settled.get(&period_of(&latest)).map(|(_, revision)| *revision);
            let official = official.map(|official| official.revision);
            let detail = format_args!("{latest} points to {official:?}, after {published:?} was published");
            Promise::RevisionsOnlyGoUp.require(official == published, detail)?;
        }
        records.sweeps += puts_in("/cleaning")
            .filter(|item| value_of::<CleaningItem>(item).fenced.is_none())
            .count() as u64;
        Ok(())
    }

    fn watch_run(&self, records: &mut Records, item: RunItem, writing: Reading) -> Result<(), Violation> {
        let (id, was) = (item.id.clone(), records.runs.remove(&item.id));
        match &was {
            Some(was) => check_step(&was.item, &item)?,
            None => records.check_new_run(&item)?,
        }
        let is_new_stage =
            |stage: &&str| item.is(stage) && was.as_ref().is_none_or(|was| !was.item.is(stage));
        let stage =
            ["published", "unchanged", "superseded", "cancelled", "failed", "blocked", "awaiting_data"]
                .into_iter()
                .find(is_new_stage);
        if item.inputs.is_some() && was.as_ref().is_none_or(|was| was.planning.is_none()) {
            self.last_planned.send_replace(Some((id.tenant.clone(), item.window)));
        }
        let planning = was.as_ref().and_then(|was| was.planning).or(item.inputs.as_ref().map(|_| writing));
        let published = was.and_then(|was| was.published);
        records.runs.insert(id.clone(), Run { item, planning, published });
        match stage {
            Some("published") => {
                self.count(if id.revision > 1 { "runs published, revising" } else { "runs published" })
            }
            Some("unchanged") => self.count("runs unchanged"),
            Some("superseded") => self.count("runs superseded"),
            Some("cancelled") => self.count("runs cancelled"),
            Some("failed") => self.count("runs failed"),
            Some("blocked") => self.count("runs held back by control totals"),
            Some(_) => self.count("runs waiting for a seal"),
            None => {}
        }
        match stage {
            Some("published" | "unchanged") => self.check_publication(records, &id),
            _ => Ok(()),
        }
    }
}

fn check_step(was: &RunItem, is: &RunItem) -> Result<(), Violation> {
    let inputs_of = |run: &RunItem| (run.inputs.clone(), run.definition_version);
    let is_fixed = was.window == is.window && (was.inputs.is_none() || inputs_of(was) == inputs_of(is));
    Promise::ARunsInputsAreFixed.require(is_fixed, format_args!("{was:?} became {is:?}"))?;
    let stays_ended = FINAL_STAGES.iter().all(|stage| !was.is(stage) || is.is(stage));
    Promise::PublishedBytesNeverChange.require(stays_ended, format_args!("{was:?} became {is:?}"))
}

impl Records {
    fn check_new_run(&self, new: &RunItem) -> Result<(), Violation> {
        let others = self.runs.values().map(|run| &run.item);
        for other in others.filter(|other| other.id.tenant == new.id.tenant) {
            // Each rerun has a reason of its own, which is its key too.
            let is_repeat = new.origin.trigger == Trigger::Rerun && other.origin == new.origin;
            Promise::AKeyMakesOneRevision.require(!is_repeat, format_args!("{other:?} and {new:?}"))?;
            let is_later = period_of(&other.id) != period_of(&new.id) || other.id.revision < new.id.revision;
            Promise::RevisionsOnlyGoUp
                .require(is_later, format_args!("{} began after {}", new.id, other.id))?;
        }
        Ok(())
    }
}
