//! One attempt at one notice. It is claimed before it is sent, so a repeated message sends nothing.

use daybook_model::{Destination, TenantId};
use jiff::SignedDuration;

use super::{
    Body, DeliveryState, Letter, Retry, Setback,
    notice::{Notice, Pending, Progress},
};
use crate::{Engine, Kind, Result, Stored, records::Race};

/// After this an attempt's worker is taken for lost.
const LEASE: SignedDuration = SignedDuration::from_mins(2);
const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(30);
const PAUSE_MAX: SignedDuration = SignedDuration::from_hours(6);
const CAUSE_CHARACTERS_MAX: usize = 300;

enum Claim {
    Taken(Box<Stored<Notice>>),
    /// Its turn is later.
    Postponed,
    Lost,
}

impl Engine {
    pub(crate) async fn deliver(&self, tenant: &TenantId, id: &str) -> Result<()> {
        let Some(courier) = &self.courier else { return Ok(()) };
        let mut attempts = self.host.attempts("sending a notice");
        loop {
            let notice =
                self.notice(tenant, id).await.map(Some).or_else(|error| error.unless(Kind::NotFound))?;
            let Some(notice) = notice else { return Ok(()) };
            let pending = match notice.progress {
                Progress::Pending(pending) if pending.next_at <= self.now() => pending,
                _ => return Ok(()),
            };
            let letter = match self.letter_for(&notice).await {
                Err(error) if matches!(error.kind, Kind::NotFound | Kind::Conflict) => {
                    let cancelled = notice.with(self.ended(DeliveryState::Cancelled), Some(error.brief()));
                    return self.save(cancelled, Some(&notice)).await.map(drop);
                }
                letter => letter?,
            };
            match self.claim(&notice, pending, &letter.to).await? {
                Claim::Taken(claimed) => {
                    let outcome = self.outcome(&claimed, pending, courier.carry(&letter).await);
                    // Only sending it again by hand wins this race, and that is to go ahead.
                    return self.save(outcome, Some(&claimed)).await.map(drop);
                }
                Claim::Postponed => return Ok(()),
                Claim::Lost => attempts.lost().await?,
            }
        }
    }

    pub(super) async fn letter_for(&self, notice: &Notice) -> Result<Letter> {
        let tenant = self.tenant_by_id(&notice.tenant).await?;
        let tenant = tenant.ok_or_else(|| Kind::NotFound.because("the tenant was deleted"))?;
        tenant.require_active()?;
        let (to, secrets) = match &notice.body {
            Body::Code { email, .. } => (Destination::Email(email.clone()), Vec::new()),
            _ => {
                let subscriber =
                    self.subscriber(&tenant, notice.subscription.as_deref().unwrap_or_default()).await?;
                let secrets = self.secrets_in_use(&tenant, &subscriber).await?;
                (subscriber.subscription.to, secrets)
            }
        };
        Ok(Letter {
            id: notice.id.clone(),
            tenant: tenant.record.name,
            to,
            body: notice.body.clone(),
            secrets,
        })
    }

    async fn claim(&self, was: &Stored<Notice>, pending: Pending, to: &Destination) -> Result<Claim> {
        let (mut transaction, now) = (self.transaction(), self.now());
        let turn =
            if pending.has_turn { None } else { Some(self.next_turn(&was.tenant, to, &was.body).await?) };
        let wait = turn.as_ref().map_or(SignedDuration::ZERO, |turn| turn.wait);
        let notice = if wait.is_zero() {
            let leased = Progress::Pending(Pending { next_at: now + LEASE, has_turn: false, ..pending });
            Notice { attempts: was.attempts + 1, ..was.with(leased, was.note.clone()) }
        } else if now + wait <= pending.give_up_at {
            let waiting = Progress::Pending(Pending { next_at: now + wait, has_turn: true, ..pending });
            was.with(waiting, Some("waiting for its turn under the rate limit".to_owned()))
        } else {
            was.with(
                self.ended(DeliveryState::Failed),
                Some("the rate limit left it no turn in time".to_owned()),
            )
        };
        transaction.put(&notice, Some(was));
        if let (Some(turn), Progress::Pending(_)) = (turn, notice.progress) {
            turn.book(&mut transaction);
        }
        let notice = transaction.stored(notice);
        Ok(match self.commit(transaction).await? {
            Race::Won if wait.is_zero() => Claim::Taken(Box::new(notice)),
            Race::Won => Claim::Postponed,
            Race::Lost => Claim::Lost,
        })
    }

    fn outcome(&self, notice: &Notice, pending: Pending, sent: Result<(), Setback>) -> Notice {
        let Err(Setback { cause, retry }) = sent else {
            return notice.with(self.ended(DeliveryState::Delivered), None);
        };
        let cause: String = cause.chars().take(CAUSE_CHARACTERS_MAX).collect();
        tracing::info!(tenant = %notice.tenant, notice = notice.id, cause, "a notice was not delivered");
        let left = pending.give_up_at.duration_since(self.now());
        let progress = match retry {
            Retry::After(asked) if left.is_positive() => {
                let asked = SignedDuration::try_from(asked).unwrap_or(SignedDuration::MAX);
                let next_at = self.now() + self.pause(pending.setbacks).max(asked).min(left);
                Progress::Pending(Pending {
                    next_at,
                    has_turn: false,
                    setbacks: pending.setbacks + 1,
                    ..pending
                })
            }
            _ => self.ended(DeliveryState::Failed),
        };
        notice.with(progress, Some(cause))
    }

    /// Up to a fifth is added at random, so that a receiver that comes back is not met by all at once.
    fn pause(&self, setbacks: u32) -> SignedDuration {
        let pause = (FIRST_PAUSE * (1 << setbacks.min(16))).min(PAUSE_MAX);
        pause + pause * (self.host.random.next_u64() % 200) as i32 / 1000
    }

    fn ended(&self, state: DeliveryState) -> Progress {
        Progress::Ended { state, at: self.now() }
    }
}
