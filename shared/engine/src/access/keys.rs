//! Keys are random, stored only as digests, and read afresh for every request.

mod sessions;

use daybook_model::TenantId;
use daybook_storage::{Key, Page, Query};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{Actor, Caller, Deed, KEYS, Log, Role, partition};
use crate::{
    Engine, Kind, Result, Tenant,
    records::{Race, Record, Stored},
};

/// Lets secret scanners recognise a leaked key.
const PREFIX: &str = "dbk_";
const OPERATOR: &str = "operator";
const SECRET_WORDS: usize = 4;
const NAME_BYTES_MAX: usize = 200;
const REPORTS_MAX: usize = 100;

/// The public part of a key. It names the key's tenant, so that one read finds the key.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct KeyId {
    tenant: Option<TenantId>,
    number: u32,
}

impl KeyId {
    pub fn tenant(&self) -> Option<&TenantId> {
        self.tenant.as_ref()
    }

    /// The id within a whole key.
    pub fn of_key(key: &str) -> Option<Self> {
        Self::within(key, PREFIX)
    }

    fn within(secret: &str, prefix: &str) -> Option<Self> {
        Self::parse(secret.strip_prefix(prefix)?.split_once('_')?.0)
    }

    fn parse(text: &str) -> Option<Self> {
        let (tenant, number) = text.split_once('-')?;
        let tenant = if tenant == OPERATOR { None } else { Some(TenantId::parse(tenant)?) };
        Some(Self { tenant, number: u32::from_str_radix(number, 16).ok()? })
    }

    fn item(&self) -> Key {
        Key::new(partition(self.tenant(), KEYS), format!("{:08x}", self.number))
    }

    fn unknown(id: impl std::fmt::Display) -> crate::Error {
        Kind::NotFound.because(format!("there is no key with the id `{id}`"))
    }
}

impl std::fmt::Display for KeyId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.tenant {
            Some(tenant) => write!(formatter, "{tenant}-{:08x}", self.number),
            None => write!(formatter, "{OPERATOR}-{:08x}", self.number),
        }
    }
}

impl From<KeyId> for String {
    fn from(id: KeyId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for KeyId {
    type Error = crate::Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse(&text).ok_or_else(|| Self::unknown(text))
    }
}

/// What a new key is to allow.
#[derive(Debug, Clone)]
pub struct Grant {
    pub role: Role,
    pub tenant: Option<Tenant>,
    pub reports: Vec<String>,
    /// Says in lists whom the key is for.
    pub name: Option<String>,
}

impl Grant {
    pub fn operator() -> Self {
        Self { role: Role::Operator, tenant: None, reports: Vec::new(), name: None }
    }

    fn fault(&self) -> Option<String> {
        if (self.role == Role::Operator) != self.tenant.is_none() {
            Some("an operator's key has no tenant, and every other key has one".to_owned())
        } else if self.role != Role::Viewer && !self.reports.is_empty() {
            Some("only a viewer's key can be limited to reports".to_owned())
        } else if self.reports.len() > REPORTS_MAX {
            Some(format!("a key can be limited to at most {REPORTS_MAX} reports"))
        } else if self.name.as_ref().is_some_and(|name| name.len() > NAME_BYTES_MAX) {
            Some(format!("a key's name may have at most {NAME_BYTES_MAX} bytes"))
        } else {
            None
        }
    }
}

/// All that is known of a key but its secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct KeyInfo {
    #[schema(value_type = String)]
    pub id: KeyId,
    pub role: Role,
    pub tenant: Option<String>,
    /// The only reports that this viewer may read. Empty means all.
    pub reports: Vec<String>,
    pub name: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub revoked_at: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct NewKey {
    #[schema(value_type = String)]
    pub id: KeyId,
    /// Shown once, and never stored.
    pub key: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KeptKey {
    info: KeyInfo,
    /// A secret of 256 random bits cannot be guessed, so it needs no slow hash.
    digest: String,
    /// Oldest first.
    #[serde(default)]
    sessions: Vec<sessions::Session>,
}

impl Record for KeptKey {
    fn key(&self) -> Key {
        self.info.id.item()
    }
}

fn digest(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

impl Engine {
    pub async fn create_key(&self, by: &Actor, grant: Grant) -> Result<NewKey> {
        if let Some(fault) = grant.fault() {
            return Err(Kind::Invalid.because(fault));
        }
        if let Some(tenant) = grant.tenant.as_ref().filter(|_| !grant.reports.is_empty()) {
            let catalogue = self.catalogue(tenant).await?;
            grant.reports.iter().try_for_each(|report| catalogue.subject(report).map(drop))?;
        }
        let mut attempts = self.host.attempts("creating a key");
        loop {
            let (new, kept) = self.draw_key(&grant);
            let mut transaction = self.transaction();
            transaction.put(&kept, None);
            self.audit_in(
                &mut transaction,
                Log::of(new.id.tenant()),
                by,
                Deed::new("key.create", &kept.info),
            );
            if self.commit(transaction).await? == Race::Won {
                return Ok(new);
            }
            attempts.lost().await?;
        }
    }

    /// Gives a new deployment its way in. It makes nothing while an operator's key is in force.
    pub async fn create_first_operator_key(&self) -> Result<Option<NewKey>> {
        let keys = self.read_all::<KeptKey>(&partition(None, KEYS), "").await?;
        if keys.iter().any(|key| key.info.revoked_at.is_none()) {
            return Ok(None);
        }
        self.create_key(&Actor::Owner, Grant::operator()).await.map(Some)
    }

    fn draw_key(&self, grant: &Grant) -> (NewKey, KeptKey) {
        let random = &self.host.random;
        let tenant = grant.tenant.as_ref();
        let id = KeyId { tenant: tenant.map(|tenant| tenant.id.clone()), number: random.next_u64() as u32 };
        let key = self.draw_secret(PREFIX, &id);
        let info = KeyInfo {
            id: id.clone(),
            role: grant.role,
            tenant: tenant.map(|tenant| tenant.name.clone()),
            reports: grant.reports.clone(),
            name: grant.name.clone(),
            created_at: self.now(),
            revoked_at: None,
        };
        let kept = KeptKey { info, digest: digest(&key), sessions: Vec::new() };
        (NewKey { id, key }, kept)
    }

    fn draw_secret(&self, prefix: &str, id: &KeyId) -> String {
        let secret = [(); SECRET_WORDS].map(|()| self.host.random.next_u64().to_be_bytes());
        format!("{prefix}{id}_{}", hex::encode(secret.as_flattened()))
    }

    /// A tenant's keys, or else the operators'. Revoked ones stay listed, as the audit log names them.
    pub async fn keys(
        &self,
        tenant: Option<&TenantId>,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<KeyInfo>> {
        let query = Query {
            partition: partition(tenant, KEYS),
            after: after.map(str::to_owned),
            limit: Some(limit),
            ..Query::default()
        };
        let page = self.read_page::<KeptKey>(&query).await?;
        Ok(Page { items: page.items.into_iter().map(|key| key.record.info).collect(), next: page.next })
    }

    /// To a caller with a tenant, every other tenant's key does not exist.
    pub async fn revoke_key(&self, by: &Caller, id: &KeyId) -> Result<KeyInfo> {
        if by.tenant.as_ref().is_some_and(|own| id.tenant() != Some(&own.id)) {
            return Err(KeyId::unknown(id));
        }
        let mut attempts = self.host.attempts("revoking a key");
        loop {
            let was: Stored<KeptKey> = self.read(&id.item()).await?.ok_or_else(|| KeyId::unknown(id))?;
            let mut kept = was.record.clone();
            if kept.info.revoked_at.is_some() {
                return Ok(kept.info);
            }
            kept.info.revoked_at = Some(self.now());
            let mut transaction = self.transaction();
            transaction.put(&kept, Some(&was));
            self.audit_in(
                &mut transaction,
                Log::of(id.tenant()),
                &by.actor,
                Deed::new("key.revoke", &kept.info),
            );
            if self.commit(transaction).await? == Race::Won {
                return Ok(kept.info);
            }
            attempts.lost().await?;
        }
    }

    /// Who holds this key, if it is in force. Nothing is cached, so revoking takes effect at once.
    pub async fn authenticate(&self, key: &str) -> Result<Option<Caller>> {
        let Some(id) = KeyId::of_key(key) else { return Ok(None) };
        // Timing this comparison tells nothing of the secret, since both sides are digests.
        self.caller_if(id, |kept| kept.digest == digest(key)).await
    }

    async fn caller_if(&self, id: KeyId, is_proved: impl Fn(&KeptKey) -> bool) -> Result<Option<Caller>> {
        let tenant = async {
            match id.tenant() {
                Some(tenant) => self.tenant_by_id(tenant).await,
                None => Ok(None),
            }
        };
        let (kept, tenant) = futures_util::future::try_join(self.key_in_force(&id), tenant).await?;
        let tenant_is_gone = id.tenant().is_some() && tenant.is_none();
        Ok(kept.filter(|kept| is_proved(kept) && !tenant_is_gone).map(|kept| Caller {
            actor: Actor::Key(id),
            role: kept.info.role,
            tenant,
            reports: kept.info.reports,
        }))
    }

    /// Whether work that `actor` asked for may go on.
    pub async fn is_still_authorised(&self, actor: &Actor) -> Result<bool> {
        match actor {
            Actor::Owner => Ok(true),
            Actor::Key(id) => Ok(self.key_in_force(id).await?.is_some()),
        }
    }

    async fn key_in_force(&self, id: &KeyId) -> Result<Option<KeptKey>> {
        let kept = self.read::<KeptKey>(&id.item()).await?;
        Ok(kept.map(|kept| kept.record).filter(|kept| kept.info.revoked_at.is_none()))
    }
}
