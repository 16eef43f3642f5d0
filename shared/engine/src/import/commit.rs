//! Posting an import's staged files: every tenant is checked before the first is committed.

use std::collections::BTreeSet;

use daybook_compute::posting::{Scope, Stamp};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Import, ImportCounts, ImportReceipt, ImportRequest, Job, stops};
use crate::{
    Engine, Kind, Result, Stored, Tenant,
    ledger::{Draft, Posting, Staged, Workspace},
    objects::REQUESTS_AT_ONCE,
    records::Race,
};

/// Tenants are worked on together only while their rows fit in memory together.
const ROWS_AT_ONCE: u64 = 1_000_000;
/// Catching up with this many rows is quick, however small the import is.
const CATCH_UP_ROWS_MIN: u64 = 1_000_000;
const STOPS_SHOWN_MAX: usize = 20;

/// One tenant's part of an import.
struct Share<'a> {
    job: &'a Job,
    request: &'a ImportRequest,
    workspace: &'a Workspace,
    tenant: &'a Tenant,
    /// With each file's place in the job.
    files: Vec<(usize, &'a Staged)>,
}

struct Prepared {
    /// None if an earlier try committed.
    draft: Option<Draft>,
    counts: ImportCounts,
    stops: Vec<String>,
}

impl Engine {
    pub(super) async fn commit_job(
        &self,
        workspace: &Workspace,
        job: &Job,
        request: &ImportRequest,
        tenants: &[Stored<Tenant>],
    ) -> Result<ImportReceipt> {
        let places: BTreeSet<usize> = job.read.iter().flat_map(|file| file.staged.keys().copied()).collect();
        let share = |place: usize| {
            let files = job
                .read
                .iter()
                .enumerate()
                .filter_map(|(number, file)| Some((number, file.staged.get(&place)?)));
            Share { job, request, workspace, tenant: &tenants[place], files: files.collect() }
        };
        let shares: Vec<Share> = places.into_iter().map(share).collect();
        let largest = shares.iter().map(Share::rows).max().unwrap_or(1);
        let at_once = (ROWS_AT_ONCE / largest).clamp(1, 4 * REQUESTS_AT_ONCE as u64) as usize;

        let preparing: Vec<_> = shares.iter().map(|share| share.prepare(self)).collect();
        let prepared: Vec<Prepared> = stream::iter(preparing).buffered(at_once).try_collect().await?;
        let mut stops: Vec<String> =
            job.read.iter().filter_map(|file| stops::unmatched(&file.summary, request)).collect();
        stops.extend(prepared.iter().flat_map(|prepared| prepared.stops.iter().cloned()));
        stops.truncate(STOPS_SHOWN_MAX);

        let mut counts = ImportCounts::default();
        if request.dry_run {
            prepared.iter().for_each(|prepared| counts += prepared.counts);
        } else {
            refuse_if_stopped(&stops)?;
            let committing: Vec<_> =
                shares.iter().zip(prepared).map(|(share, prepared)| share.commit(self, prepared)).collect();
            let committed: Vec<ImportCounts> =
                stream::iter(committing).buffered(at_once).try_collect().await?;
            committed.into_iter().for_each(|more| counts += more);
        }
        Ok(ImportReceipt {
            import: (!request.dry_run && counts.read > 0).then(|| job.origin.to_string()),
            counts,
            tenants: shares.iter().map(|share| share.tenant.name.clone()).collect(),
            stops,
            files: job.read.iter().map(|file| file.summary.clone()).collect(),
        })
    }
}

fn refuse_if_stopped(stops: &[String]) -> Result<()> {
    match stops {
        [] => Ok(()),
        _ => Err(Kind::Conflict
            .because(format!("the import stopped, and nothing was stored.\n{}", stops.join("\n")))),
    }
}

impl Share<'_> {
    fn rows(&self) -> u64 {
        self.files.iter().map(|(_, staged)| staged.rows()).sum()
    }

    async fn prepare(&self, engine: &Engine) -> Result<Prepared> {
        if let Some(import) = engine.read::<Import>(&Import::key_of(&self.tenant.id, self.job.origin)).await?
        {
            return Ok(Prepared { draft: None, counts: import.counts, stops: Vec::new() });
        }
        engine.post(self.tenant).await?;
        let mut draft = Draft::open(self.workspace, &self.tenant.id).await?;
        draft.note_acceptance(self.job.origin);
        let (mut counts, mut stops) = (ImportCounts::default(), Vec::new());
        for &(number, staged) in &self.files {
            let file = Some(Stamp { origin: self.job.origin, file: number as u32 + 1 });
            let posting = Posting { staged, scope: self.scope(staged), file };
            let name = self.name_of(number);
            draft.admit(staged).await.map_err(|error| error.kind.because(format!("{name}: {error}")))?;
            let examined = draft.examine(&posting).await?;
            stops::refuse_clashes(&self.workspace.engine, &name, &examined).await?;

            let (read, tally) = (staged.rows(), examined.tally);
            stops.extend(stops::suspicions(&name, read, &tally, self.request));
            counts += ImportCounts {
                read,
                added: read - tally.repeated - tally.corrected,
                repeated: tally.repeated,
                corrected: tally.corrected,
                removed: if self.request.replace { tally.lacking } else { 0 },
                outdated: tally.outdated,
                void: tally.void,
            };
            if !stops.is_empty() && !self.request.dry_run {
                break;
            }
            draft.apply(&posting, examined).await?;
        }
        Ok(Prepared { draft: Some(draft), counts, stops })
    }

    fn name_of(&self, file: usize) -> String {
        let name = &self.job.read[file].summary.file;
        if self.job.tenants.len() > 1 {
            format!("{name} (tenant {})", self.tenant.name)
        } else {
            name.clone()
        }
    }

    fn scope(&self, staged: &Staged) -> Option<Scope> {
        let (feeds, span) = (staged.feeds.clone(), staged.span()?);
        if self.request.replace {
            return Some(Scope::Feeds { feeds, span });
        }
        let (types, derived_only) = (staged.types.clone(), !staged.has_derived_ids());
        (!self.request.append && !self.request.yes).then_some(Scope::Imported {
            feeds,
            span,
            types,
            derived_only,
        })
    }

    async fn commit(&self, engine: &Engine, mut prepared: Prepared) -> Result<ImportCounts> {
        let mut attempts = engine.host.attempts("committing an import");
        while let Some(mut draft) = prepared.draft.take() {
            let spans = self.files.iter().filter_map(|(_, staged)| staged.span());
            let Some(span) = spans.reduce(|all, span| all.union(&span)) else { break };
            let names = self.job.read.iter().map(|file| file.summary.file.as_str());
            let import = Import::new(
                &self.tenant.id,
                self.job.origin,
                engine.now(),
                names,
                span,
                draft.replaced_from,
                prepared.counts,
            );
            let mut transaction = engine.transaction();
            transaction.put(&import, None);
            if draft.commit(transaction).await? == Race::Won {
                break;
            }
            attempts.lost().await?;
            if engine.read::<Import>(&Import::key_of(&self.tenant.id, self.job.origin)).await?.is_some() {
                break;
            }
            prepared.draft = draft.catch_up(self.rows().max(CATCH_UP_ROWS_MIN)).await?;
            if prepared.draft.is_none() {
                prepared = self.prepare(engine).await?;
                refuse_if_stopped(&prepared.stops)?;
            }
        }
        Ok(prepared.counts)
    }
}
