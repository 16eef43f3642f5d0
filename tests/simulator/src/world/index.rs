//! The index of due work, which follows the table at some distance.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use daybook_storage::{Action, Condition, Key, Table};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::Notify;

use super::{World, at_once};
use crate::{
    Shared,
    faults::Fault,
    time::{MINUTE, SECOND},
};

pub struct Index {
    copy: Arc<dyn Table>,
    /// Changes on their way to the copy, in order, each with the earliest time of its arrival.
    behind: Shared<VecDeque<(Timestamp, Action)>>,
    /// The table's own due times, none earlier than its write.
    truth: Shared<BTreeMap<Key, Timestamp>>,
    pub(super) changed: Notify,
}

impl Index {
    pub(super) fn new(copy: Arc<dyn Table>) -> Self {
        Self { copy, behind: Shared::default(), truth: Shared::default(), changed: Notify::new() }
    }

    pub(super) fn as_of(&self, now: Timestamp) -> &dyn Table {
        let mut behind = self.behind.lock();
        while let Some((_, action)) = behind.pop_front_if(|(arrival, _)| *arrival <= now) {
            _ = at_once(self.copy.write(vec![action]));
        }
        &*self.copy
    }

    /// When a tick is next worth its time: as some work falls due, or has been due half as long again.
    pub(super) fn next_of_interest(&self, now: Timestamp) -> Option<Timestamp> {
        let truth = self.truth.lock();
        truth
            .values()
            .map(|at| now.max(*at) + (now.duration_since(*at) / 2).clamp(SignedDuration::ZERO, MINUTE * 15))
            .min()
    }

    /// The work that is due first.
    pub fn earliest(&self) -> Option<(Timestamp, Key)> {
        self.truth.lock().iter().min_by_key(|(_, at)| **at).map(|(key, at)| (*at, key.clone()))
    }
}

impl World {
    pub(super) fn update_index(&self, actions: &[Action]) {
        for action in actions {
            let change = match action {
                Action::Check(..) => continue,
                Action::Put(item, _) if let Some(due) = &item.due => {
                    self.index.truth.lock().insert(item.key.clone(), due.at.max(self.now()));
                    self.index.changed.notify_one();
                    Action::Put(item.clone(), Condition::Always)
                }
                _ if self.index.truth.lock().remove(action.key()).is_none() => continue,
                _ => Action::Delete(action.key().clone(), Condition::Always),
            };
            let lag = match self.strikes(Fault::LaggingIndex) {
                true => self.dice.up_to_one_of(&[SECOND * 2, MINUTE * 3]),
                false => SignedDuration::ZERO,
            };
            self.index.behind.lock().push_back((self.now() + lag, change));
        }
    }

    pub(super) fn remove_from_index(&self, keys: Vec<Key>) {
        self.update_index(&Vec::from_iter(
            keys.into_iter().map(|key| Action::Delete(key, Condition::Always)),
        ));
    }
}
