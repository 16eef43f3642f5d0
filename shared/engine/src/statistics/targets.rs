//! The names and avatars of the things that are ranked.

use std::collections::{BTreeMap, BTreeSet};

use daybook_compute::figures::{Figures, TARGET_ID};
use daybook_model::{TenantId, event};
use daybook_storage::{Key, Query};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Label, checked_line, increments::VALUE_BYTES_MAX};
use crate::{Engine, Kind, Result, Tenant, objects::concurrently, records::Record};

const NAME_CHARACTERS_MAX: usize = 128;
const AVATAR_CHARACTERS_MAX: usize = 512;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    #[schema(example = "user_id")]
    pub dimension_key: String,
    pub target_id: Label,
    pub target_name: Option<String>,
    /// An `http` or `https` address, or a path.
    pub target_avatar: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Described {
    tenant: TenantId,
    target: Target,
}

fn key_of(tenant: &TenantId, dimension: &str, id: &str) -> Key {
    Key::new(format!("t/{tenant}/targets"), format!("{}/{id}", event::field_name(dimension)))
}

impl Record for Described {
    fn key(&self) -> Key {
        key_of(&self.tenant, &self.target.dimension_key, &self.target.target_id.0)
    }
}

/// Pages put an avatar in an attribute, where another scheme could run as a script.
fn is_safe_address(address: &str) -> bool {
    let scheme = address.split(['/', '?', '#']).next().and_then(|start| start.split_once(':'));
    scheme.is_none_or(|(scheme, _)| ["http", "https"].iter().any(|safe| scheme.eq_ignore_ascii_case(safe)))
}

impl Engine {
    /// Snapshots that are made from now on show this name and avatar.
    pub async fn describe_target(&self, tenant: &Tenant, target: &Target) -> Result<Target> {
        let target = Target {
            dimension_key: self.catalogue(tenant).await?.dimension_in_use(&target.dimension_key)?.to_owned(),
            target_id: target.target_id.clone(),
            target_name: checked_line("target_name", target.target_name.as_deref(), NAME_CHARACTERS_MAX)?,
            target_avatar: checked_line(
                "target_avatar",
                target.target_avatar.as_deref(),
                AVATAR_CHARACTERS_MAX,
            )?,
        };
        if !(1..=VALUE_BYTES_MAX).contains(&target.target_id.0.len()) {
            return Err(Kind::Invalid.because(format!("target_id has 1 to {VALUE_BYTES_MAX} bytes")));
        }
        if !target.target_avatar.as_deref().is_none_or(is_safe_address) {
            return Err(Kind::Invalid.because("target_avatar is an http or https address, or a path"));
        }
        self.overwrite(&Described { tenant: tenant.id.clone(), target: target.clone() }).await?;
        Ok(target)
    }

    /// Gives the targets of a ranking the names and avatars that they have now.
    pub(crate) async fn describe_targets(
        &self,
        tenant: &TenantId,
        dimension: &str,
        ranked: &mut Figures,
    ) -> Result<()> {
        let Key { partition, sort } = key_of(tenant, dimension, "");
        let first = self
            .read_page::<Described>(&Query {
                partition,
                prefix: sort,
                limit: Some(ranked.rows.len().max(1)),
                ..Query::default()
            })
            .await?;
        let mut described = first.items;
        if first.next.is_some() {
            let ids: BTreeSet<&str> = ranked.rows.iter().filter_map(|row| row.get(TARGET_ID)).collect();
            let keys: Vec<Key> = ids
                .into_iter()
                .filter(|id| id.len() <= VALUE_BYTES_MAX)
                .map(|id| key_of(tenant, dimension, id))
                .collect();
            described = concurrently(keys.iter().map(|key| self.read(key)).collect())
                .await?
                .into_iter()
                .flatten()
                .collect();
        }
        let targets: BTreeMap<&str, &Target> =
            described.iter().map(|described| (&*described.target.target_id.0, &described.target)).collect();
        ranked.describe_targets(|id| {
            targets
                .get(id)
                .map_or_default(|target| (target.target_name.clone(), target.target_avatar.clone()))
        });
        Ok(())
    }
}
