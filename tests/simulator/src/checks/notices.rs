//! Checks of what subscribers are told.

use daybook_engine::{RunId, Tenant};
use daybook_model::News;

use super::{Records, period_of};
use crate::{
    Promise, Violation,
    time::DAY,
    world::{Received, World},
};

const PROMISE: Promise = Promise::EachPublicationHasItsNotices;

pub const SUBSCRIPTIONS: &str = r#"
[subscriptions.eager]
webhook = "https://eager.test/"
every_revision = true

[subscriptions.patient]
webhook = "https://patient.test/"
on = ["published", "revised"]
reports = ["sales"]
"#;

impl Received {
    fn digest(&self) -> Option<&str> {
        Some(&self.bulletin.figures.as_ref()?.digest)
    }

    /// It got through, or else it was tried for as long as is promised.
    fn tells(&self, subscriber: &str) -> bool {
        self.subscriber.contains(subscriber) && (self.was_taken || self.at > self.bulletin.at + DAY * 2)
    }
}

impl World {
    pub fn check_notice(&self, notice: &Received) -> Result<(), Violation> {
        let (records, id, news) = (self.records.lock(), &notice.bulletin.run, notice.bulletin.news);
        let is_its_own = records.runs.get(id).and_then(|run| run.published.as_ref()).is_none_or(|document| {
            document.tenant == notice.tenant && notice.digest().is_none_or(|digest| digest == document.digest)
        });
        let has_happened = records.runs.get(id).is_some_and(|run| match news {
            News::Published => run.item.is("published"),
            News::Revised => run.item.is("published") || run.item.is("unchanged"),
            News::Late | News::Failed => true,
        });
        PROMISE
            .require(is_its_own && has_happened, format_args!("{news:?} was told of {id}, and is untrue"))?;
        self.count("attempts at notices");
        for other in self.received.lock().iter() {
            let is_same_news = other.subscriber == notice.subscriber
                && other.bulletin.news == news
                && period_of(&other.bulletin.run) == period_of(id)
                && (other.bulletin.run == *id || matches!(news, News::Published | News::Late));
            // A run that is retried may fail again.
            let is_sound =
                if other.id == notice.id { is_same_news } else { !is_same_news || news == News::Failed };
            PROMISE
                .require(is_sound, format_args!("{news:?} of {id} has ids {} and {}", other.id, notice.id))?;
        }
        Ok(())
    }

    /// Each of these runs has been told of, and the patient subscriber has heard the last figures.
    pub(super) fn check_all_were_told(
        &self,
        records: &Records,
        tenant: &Tenant,
        runs: &[RunId],
    ) -> Result<(), Violation> {
        let received = self.received.lock();
        for (id, document) in runs.iter().filter_map(|id| Some((id, records.runs[id].published.as_ref()?))) {
            let heard = |subscriber| {
                let notices = received.iter().filter(move |notice| notice.tells(subscriber));
                notices.filter(|notice| {
                    period_of(&notice.bulletin.run) == period_of(id) && notice.digest().is_some()
                })
            };
            PROMISE.require(
                heard("eager").any(|notice| notice.bulletin.run == *id),
                format_args!("{id} was not told"),
            )?;
            if id.report == "sales" && records.settled[&period_of(id)].1 == id.revision {
                let last = heard("patient").max_by_key(|notice| notice.bulletin.run.revision);
                let is_current = last.and_then(Received::digest) == Some(&document.digest);
                PROMISE.require(is_current, format_args!("{}'s last news is not of {id}", tenant.name))?;
            }
        }
        Ok(())
    }
}
