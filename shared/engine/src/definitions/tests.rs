mod groups;
mod own;
mod races;
mod tenants;

use std::{sync::Arc, time::Duration};

use daybook_model::DefinitionFile;
use daybook_storage::{Key, ManualClock, Storage};

use crate::{Applied, ApplyOptions, Engine, Host, Kind, Result, Scope, Settings};

const ACME: &str = "tenants.acme.timezone = 'Asia/Shanghai'\n";
const SHOPS: &str = "group = 'shops'\n";
const SALES: &str = "
metrics.orders = { aggregate = 'count' }
metrics.gross = { aggregate = 'sum', field = 'amount' }
metrics.basket = { formula = 'gross / orders' }
reports.sales = { period = 'day', metrics = ['basket'] }
";
const VISITS: &str = "
metrics.visitors = { aggregate = 'distinct', field = 'user' }
reports.visits = { period = 'week', metrics = ['visitors'] }
";
/// A report on a metric that another file defines.
const TAKINGS: &str = "reports.takings = { period = 'month', metrics = ['gross'] }\n";

const PLAIN: ApplyOptions = ApplyOptions { dry_run: false, prune: false, scope: Scope::Everything };
const PRUNE: ApplyOptions = ApplyOptions { dry_run: false, prune: true, scope: Scope::Everything };
const DRY_RUN: ApplyOptions = ApplyOptions { dry_run: true, prune: false, scope: Scope::Everything };

struct World {
    engine: Engine,
    clock: Arc<ManualClock>,
}

impl World {
    fn new() -> Self {
        let clock = ManualClock::new("2025-06-11T02:00:00Z".parse().unwrap());
        let engine =
            Engine::new(Storage::memory(clock.clone()), Host::system(clock.clone()), Settings::default());
        Self { engine, clock }
    }

    fn next_day(&self) {
        self.clock.advance(Duration::from_hours(24));
    }

    async fn try_apply(&self, parts: &[&str], options: ApplyOptions) -> Result<Applied> {
        self.engine.apply(&DefinitionFile::parse(&parts.concat())?, &options).await
    }

    async fn apply(&self, parts: &[&str], options: ApplyOptions) -> Applied {
        self.try_apply(parts, options).await.unwrap()
    }

    async fn assert_refused(&self, parts: &[&str], options: ApplyOptions, kind: Kind, words: &str) {
        let error = self.try_apply(parts, options).await.unwrap_err();
        assert!(error.kind == kind && error.message.contains(words), "{error:?}");
    }

    /// The tenant's reports with their versions, as in `sales 2, visits 1`.
    async fn reports(&self, tenant: &str) -> String {
        let all = self.engine.definitions(&self.engine.tenant(tenant).await.unwrap()).await.unwrap();
        let listed =
            all.iter().map(|current| format!("{} {}", current.definition.name(), current.definition.version));
        listed.collect::<Vec<_>>().join(", ")
    }

    async fn got_on(&self, tenant: &str) -> String {
        let all = self.engine.definitions(&self.engine.tenant(tenant).await.unwrap()).await.unwrap();
        all[0].got_at.strftime("%m-%d").to_string()
    }

    /// The field that `gross` adds in each version of one of acme's reports, from the first.
    async fn fields_summed(&self, report: &str) -> Vec<String> {
        let tenant = self.engine.tenant("acme").await.unwrap();
        let mut fields = Vec::new();
        loop {
            let version = fields.len() as u32 + 1;
            match self.engine.definition(&tenant, report, Some(version)).await {
                Ok(definition) => {
                    assert_eq!(definition.version, version);
                    fields.push(definition.metric("gross").unwrap().measure().unwrap().fields().concat());
                }
                Err(error) => {
                    assert_eq!(error.kind, Kind::NotFound);
                    return fields;
                }
            }
        }
    }

    /// Whether the scheduler has been asked to look at the tenant since this was last called.
    async fn take_nudge(&self, tenant: &str) -> bool {
        let key = Key::new(format!("t/{}/schedule", self.engine.tenant(tenant).await.unwrap().id), "nudge");
        let nudge = self.engine.storage.table.get(&key).await.unwrap();
        self.engine.storage.table.delete(&[key]).await.unwrap();
        nudge.is_some()
    }
}

fn summing(field: &str) -> String {
    SALES.replace("amount", field)
}

fn many_tenants(count: usize) -> String {
    (0..count).map(|number| format!("tenants.shop{number:04}.timezone = 'UTC'\n")).collect()
}
