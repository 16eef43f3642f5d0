//! What a person can ask of one run: a rerun, a missing report, a retry or a cancellation.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use daybook_model::{Definition, quoted};
use daybook_storage::Key;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Call, Run, RunId, RunView, Stage, Trigger,
    ending::Ending,
    record::{Effort, LEASE, Origin},
    schedule::is_promised,
    start::Order,
};
use crate::{
    Actor, Engine, Error, Kind, Result, Stored, Tenant, encoding,
    files::sha256,
    records::{Race, Record},
    tenants::checked_reason,
};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RerunRequest {
    pub reason: String,
    /// By default the published one.
    pub definition: Option<DefinitionChoice>,
    /// Whether subscribers are to hear of it.
    #[serde(default)]
    pub notify: bool,
}

/// A definition's number, or `latest`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value", into = "String")]
pub enum DefinitionChoice {
    Version(u32),
    Latest,
}

impl DefinitionChoice {
    pub(super) fn version(self, current: &Definition) -> u32 {
        match self {
            Self::Version(version) => version,
            Self::Latest => current.version,
        }
    }
}

impl FromStr for DefinitionChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.parse() {
            Ok(version) => Ok(Self::Version(version)),
            Err(_) if text == "latest" => Ok(Self::Latest),
            Err(_) => {
                Err(Kind::Invalid
                    .because(format!("a definition is a number or `latest`, not {}", quoted(text))))
            }
        }
    }
}

impl fmt::Display for DefinitionChoice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Version(version) => version.fmt(formatter),
            Self::Latest => formatter.write_str("latest"),
        }
    }
}

impl TryFrom<serde_json::Value> for DefinitionChoice {
    type Error = Error;

    fn try_from(value: serde_json::Value) -> Result<Self> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<DefinitionChoice> for String {
    fn from(choice: DefinitionChoice) -> Self {
        choice.to_string()
    }
}

impl utoipa::PartialSchema for DefinitionChoice {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        utoipa::openapi::OneOfBuilder::new().item(u32::schema()).item(String::schema()).into()
    }
}

impl ToSchema for DefinitionChoice {}

/// Says which run a rerun's key has made. It is written with that run, and kept as long.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Receipt {
    run: RunId,
    key_digest: String,
    request_digest: String,
}

impl Receipt {
    pub(super) fn answered_by(&self, run: &Run) -> Self {
        Self { run: run.id.clone(), ..self.clone() }
    }
}

impl Record for Receipt {
    fn key(&self) -> Key {
        let RunId { tenant, report, period, .. } = &self.run;
        Key::new(format!("t/{tenant}/reruns"), format!("{report}/{period}/{}", self.key_digest))
    }
}

impl Engine {
    /// Starts a new revision, once for each key. It does not wait.
    pub async fn rerun(
        &self,
        tenant: &Stored<Tenant>,
        report: &str,
        date: &str,
        request: &RerunRequest,
        key: Option<&str>,
        by: &Actor,
    ) -> Result<RunView> {
        let reason = checked_reason(&request.reason)?;
        let current = Arc::new(self.definition(tenant, report, None).await?);
        let period = self.period_meant(tenant, report, date).await?;
        // Even without a key, a write whose reply is lost must not make two revisions.
        let key = key.map_or_else(|| self.host.unique_name(), str::to_owned);
        let receipt = Receipt {
            run: RunId { tenant: tenant.id.clone(), report: report.to_owned(), period, revision: 0 },
            key_digest: sha256(key.as_bytes()),
            request_digest: sha256(encoding::plain(request).as_bytes()),
        };
        let origin = Origin {
            trigger: Trigger::Rerun,
            requester: Some(by.clone()),
            reason: Some(reason.to_owned()),
            definition: request.definition.map(|choice| choice.version(&current)),
            notify: request.notify,
            backfill: None,
        };
        self.start_one(tenant, &Order { receipt: Some(receipt), ..Order::new(&current, period, origin) })
            .await
    }

    pub(super) async fn run_of_receipt(&self, order: &Order) -> Result<Option<Run>> {
        let Some(asked) = &order.receipt else { return Ok(None) };
        let Some(answered) = self.read::<Receipt>(&asked.key()).await? else { return Ok(None) };
        if answered.request_digest != asked.request_digest {
            return Err(Kind::Conflict.because(format!(
                "that key has made revision {} for a different request; use a new key",
                answered.run.revision
            )));
        }
        Ok(Some(self.stored_run(&answered.run).await?.record))
    }

    /// Joins or makes the one run that the scheduler owes for a period.
    pub async fn request_report(&self, tenant: &Stored<Tenant>, report: &str, date: &str) -> Result<RunView> {
        let period = self.period_meant(tenant, report, date).await?;
        let current =
            self.definitions(tenant).await?.into_iter().find(|current| current.definition.name() == report);
        let current = current
            .ok_or_else(|| Kind::NotFound.because(format!("report {} is no longer made", quoted(report))))?;
        let (calendar, schedule) = (&tenant.calendar, current.definition.schedule());
        let (first, times) =
            (calendar.first_period(schedule, current.got_at), calendar.times(&period, schedule));
        if self.publication(&tenant.id, report, &period).await?.is_none() {
            if period < first {
                return Err(Kind::Conflict.because(format!(
                    "`{report}` begins with {first}; an admin can backfill earlier periods"
                )));
            }
            if self.now() < times.start_at {
                return Err(Kind::Conflict
                    .because(format!("`{report}` for {period} does not start until {}", times.start_at)));
            }
        }
        let is_promised = is_promised(times, current.got_at, self.now());
        let order = Order::new(&Arc::new(current.definition), period, Origin::automatic(Trigger::Request));
        self.start_one(tenant, &Order { is_promised, ..order }).await
    }

    async fn start_one(&self, tenant: &Stored<Tenant>, order: &Order) -> Result<RunView> {
        let started = self.start(&self.open_books(tenant.clone()).await?, order).await?;
        let run =
            started.run.ok_or_else(|| Kind::NotFound.because(format!("{} has no run", order.period)))?;
        self.view(&tenant.name, &run).await
    }

    /// Resumes a failed run with the same inputs. Shards that have a result are not computed again.
    pub async fn retry(&self, id: &RunId) -> Result<RunView> {
        let mut attempts = self.host.attempts("retrying a run");
        loop {
            let was = self.stored_run(id).await?;
            self.owner_of(id).await?.require_active()?;
            match was.stage {
                // It could not even be planned, since its events are purged.
                Stage::Failed { .. } if was.inputs.is_none() => {
                    return Err(self.refusal(id, "a run without inputs cannot be retried").await?);
                }
                Stage::Failed { followed: false } => {}
                Stage::Computing | Stage::Validating => return self.run(id).await,
                _ => {
                    return Err(self
                        .refusal(id, "only a period's latest run, once it has failed, can be retried")
                        .await?);
                }
            }
            let missing = self.progress(&was).await?.missing();
            let run = Run {
                stage: Stage::Computing,
                note: None,
                ended_at: None,
                wake_at: self.now() + LEASE,
                effort: Effort { retries: was.effort.retries + 1, ..Effort::default() },
                ..was.record.clone()
            };
            let mut transaction = self.transaction();
            transaction.put(&run, Some(&was));
            if self.commit(transaction).await? == Race::Won {
                let messages = match missing.is_empty() {
                    true => vec![run.advance_message(false)],
                    false => run.shard_messages(missing, Call::Again),
                };
                self.wake(&messages, Duration::ZERO).await;
                return self.run(id).await;
            }
            attempts.lost().await?;
        }
    }

    /// Stops an open run, or dismisses a failed one. Whatever is published stays.
    pub async fn cancel(&self, id: &RunId, reason: &str, by: &Actor) -> Result<RunView> {
        self.end_run(id, Ending::cancelled(format!("cancelled by {by}: {}", checked_reason(reason)?)))
            .await?;
        match self.stored_run(id).await?.stage {
            Stage::Cancelled { .. } => self.run(id).await,
            _ => Err(self.refusal(id, "it is too late to cancel it").await?),
        }
    }

    async fn refusal(&self, id: &RunId, why: &str) -> Result<Error> {
        Ok(Kind::Conflict.because(format!("run {id} is {}: {why}", self.run(id).await?.state)))
    }
}
