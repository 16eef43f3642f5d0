//! What one item says of itself, of other items, and of objects.

use std::collections::BTreeSet;

use daybook_model::TenantId;
use daybook_storage::{Item, Key};

use super::{
    Finding, Object, Reference, Remedy,
    scope::{Scope, unless_damaged},
};
use crate::{
    Engine, Error, Kind, Result, Stored, Tenant,
    ledger::Head,
    records::{RecordType, name_of},
    runs::{Publication, Run, Stage},
};

#[derive(Default)]
pub(super) struct Inspection {
    pub findings: Vec<Finding>,
    /// In the order of their keys, and yet to be verified.
    pub objects: Vec<Object>,
}

impl Scope {
    pub async fn inspect(&mut self, engine: &Engine, item: &Item) -> Result<Inspection> {
        let mut inspection = Inspection::default();
        let references = match self.references(engine, item).await {
            Err(error) if error.kind == Kind::Damaged => {
                inspection.findings.push(self.finding(&item.key, &error));
                Vec::new()
            }
            references => references?,
        };
        for reference in references {
            match reference {
                Reference::Object(object) => inspection.objects.push(object),
                Reference::Item(key) if engine.storage.table.get(&key).await?.is_none() => {
                    let problem =
                        format!("{} is missing, and {} needs it", name_of(&key), name_of(&item.key));
                    inspection.findings.push(self.finding(&key, &Kind::Damaged.because(problem)));
                }
                Reference::Item(_) => {}
            }
        }
        inspection.objects.sort_by(|one, other| one.key.cmp(&other.key));
        Ok(inspection)
    }

    /// Those of the findings that the item, as it is now, still leads to.
    pub async fn confirm(
        &mut self,
        engine: &Engine,
        key: &Key,
        mut found: Vec<Finding>,
    ) -> Result<Vec<Finding>> {
        if found.is_empty() {
            return Ok(found);
        }
        self.in_head = None;
        let Some(item) = engine.storage.table.get(key).await? else { return Ok(Vec::new()) };
        let Inspection { findings, objects } = self.inspect(engine, &item).await?;
        let keys = findings.into_iter().map(|finding| finding.key);
        let keys: BTreeSet<String> = keys.chain(objects.into_iter().map(|object| object.key)).collect();
        found.retain(|finding| keys.contains(&finding.key));
        // A deleted tenant's data goes piece by piece.
        let owner = key.partition.strip_prefix("t/").and(self.id.as_ref());
        let witnesses = [Some(key.clone()), owner.map(Tenant::key_of)];
        for witness in witnesses.iter().flatten() {
            if engine.storage.table.get(witness).await?.is_none() {
                found.clear();
            }
        }
        Ok(found)
    }

    fn finding(&self, key: &Key, error: &Error) -> Finding {
        Finding {
            tenant: self.name.clone(),
            key: format!("{}/{}", key.partition, key.sort),
            problem: error.brief(),
            affects: RecordType::at(key).map_or("whatever it recorded", |(_, affects)| affects).to_owned(),
            remedy: Remedy::RestoreTable,
            object: None,
        }
    }

    async fn references(&mut self, engine: &Engine, item: &Item) -> Result<Vec<Reference>> {
        let Some((record_type, _)) = RecordType::at(&item.key) else {
            let name = name_of(&item.key);
            return Err(Kind::Damaged.because(format!("{name} is of no kind that this release knows")));
        };
        let mut references = (record_type.inspect)(item)?;
        let Some(id) = self.id.clone() else { return Ok(references) };
        match item.key.partition.rsplit('/').next() {
            Some("ledger") => {
                let objects = engine.ledger_objects(&id, &Stored::<Head>::decode(item)?.pin, None).await?;
                references.extend(objects.into_iter().map(Reference::from));
            }
            Some("runs") => references.extend(self.inputs(engine, &Stored::<Run>::decode(item)?).await?),
            Some("publications") => require_agreement(engine, &Stored::decode(item)?).await?,
            _ => {}
        }
        Ok(references)
    }

    /// The files that a run reads and the latest ledger lacks, if clean-up has to spare them.
    async fn inputs(&mut self, engine: &Engine, run: &Stored<Run>) -> Result<Vec<Reference>> {
        let is_kept = run.is_live() || matches!(run.stage, Stage::Published(_));
        let (Some(inputs), Some(tenant), true) = (&run.inputs, &self.tenant, is_kept) else {
            return Ok(Vec::new());
        };
        let id = &run.id.tenant;
        let purge_check = async { engine.require_inputs_of(tenant, &engine.ledger(id).await?, run).await };
        match purge_check.await {
            Err(error) if error.kind == Kind::Unavailable => return Err(error),
            // They are purged, or whatever says so is damaged, which is reported in its own place.
            Err(_) => return Ok(Vec::new()),
            Ok(()) => {}
        }
        if self.in_head.is_none() {
            self.in_head = Some(keys_in_head(engine, id).await?);
        }
        let windows: Vec<_> = inputs.windows.values().copied().collect();
        let objects = engine.ledger_objects(id, &inputs.pin, Some(&windows)).await?;
        let affects = format!("verifying and explaining {}", run.id.describe());
        let is_apart = |object: &Object| self.in_head.as_ref().is_none_or(|keys| !keys.contains(&object.key));
        let apart = objects.into_iter().filter(is_apart);
        Ok(apart.map(|object| Object { affects: affects.clone(), ..object }.into()).collect())
    }
}

async fn keys_in_head(engine: &Engine, tenant: &TenantId) -> Result<BTreeSet<String>> {
    let pin = unless_damaged::<Head>(engine, &Head::key_of(tenant)).await?.map(|head| head.pin);
    let objects = engine.ledger_objects(tenant, &pin.unwrap_or_default(), None).await?;
    Ok(objects.into_iter().map(|object| object.key).collect())
}

/// Both are read after the publication, and neither ever goes back.
async fn require_agreement(engine: &Engine, publication: &Stored<Publication>) -> Result<()> {
    let latest = &publication.latest;
    let disagreement = |problem: String| {
        Err(Kind::Damaged
            .because(format!("the publication of `{}` for {} {problem}", latest.report, latest.period)))
    };
    if let Some(head) = unless_damaged::<Head>(engine, &Head::key_of(&latest.tenant)).await?
        && head.pin.version < publication.watermark
    {
        let (read, version) = (publication.watermark, head.pin.version);
        return disagreement(format!("has read version {read} of a ledger that is at {version}"));
    }
    if let Some(official) = &publication.official
        && let Some(run) =
            unless_damaged::<Run>(engine, &latest.with_revision(official.revision).key_in("runs")).await?
        && !matches!(&run.stage, Stage::Published(outcome) if outcome.digest == official.digest)
    {
        return disagreement(format!("has figures that revision {} did not publish", official.revision));
    }
    Ok(())
}
