//! Notices that a person asks for: a sample, a code, or one to be sent again.

use std::time::Duration;

use daybook_model::{Channel, Destination};

use super::{
    Body, Bulletin, Delivery,
    notice::{Notice, Pending, Progress},
};
use crate::{Caller, Engine, Kind, Result, Stored, Tenant, records::Race};

impl Engine {
    pub async fn test_subscription(&self, tenant: &Tenant, caller: &Caller, name: &str) -> Result<Delivery> {
        let channel = self.subscriber_managed_by(caller, tenant, name).await?.subscription.to.channel();
        let sample = Body::Sample(Box::new(Bulletin::sample(tenant, self.now())));
        let notice =
            Notice::new(&tenant.id, &self.host.unique_name(), Some(name), channel, sample, self.now());
        self.queue_now(&notice, false).await
    }

    /// The mail holds no text that a tenant wrote.
    pub async fn mail_code(&self, tenant: &Tenant, email: &str) -> Result<Delivery> {
        let email = Destination::parse(Channel::Email, email)?.to_string();
        let body = Body::Code { code: self.code_for(tenant, &email).await?, email };
        let notice =
            Notice::new(&tenant.id, &self.host.unique_name(), None, Channel::Email, body, self.now());
        self.queue_now(&notice, false).await
    }

    /// Under the same id, whatever became of it before.
    pub async fn resend(&self, tenant: &Tenant, caller: &Caller, id: &str) -> Result<Delivery> {
        let notice = self.notice(&tenant.id, id).await?;
        if let Some(name) = &notice.subscription {
            self.subscriber_managed_by(caller, tenant, name).await?;
        }
        self.queue_now(&notice, true).await
    }

    /// Past the rate limit it is refused, so that requests cannot pile up in front of real news.
    async fn queue_now(&self, notice: &Notice, is_stored: bool) -> Result<Delivery> {
        let to = self.letter_for(notice).await?.to;
        let mut attempts = self.host.attempts("queueing a notice");
        loop {
            let turn = self.next_turn(&notice.tenant, &to, &notice.body).await?;
            if turn.wait.is_positive() {
                let seconds = turn.wait.as_secs() + 1;
                return Err(
                    Kind::Conflict.because(format!("the rate limit is reached; try again in {seconds} s"))
                );
            }
            let was: Option<Stored<Notice>> =
                if is_stored { Some(self.notice(&notice.tenant, &notice.id).await?) } else { None };
            let pending = Pending { has_turn: true, ..Pending::afresh(&notice.body, self.now()) };
            let queued = was.as_deref().unwrap_or(notice).with(Progress::Pending(pending), None);
            let mut transaction = self.transaction();
            transaction.put(&queued, was.as_ref());
            turn.book(&mut transaction);
            if self.commit(transaction).await? == Race::Won {
                self.wake(&[queued.message()], Duration::ZERO).await;
                return Ok(queued.view());
            }
            attempts.lost().await?;
        }
    }
}
