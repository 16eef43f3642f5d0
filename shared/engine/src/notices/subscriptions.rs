//! Subscriptions are definitions. This is who may make and see them.

use std::collections::{BTreeMap, BTreeSet};

use daybook_model::{
    Catalogue, Channel, Destination, EntryKind, News, Subscription, check_plain_name, quoted, unknown,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::secrets::own_key;
use crate::{Caller, Engine, Kind, Result, Tenant, access::Role, definitions::Edit, records::Race};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SubscriptionRequest {
    pub channel: Channel,
    /// The webhook's address, the e-mail address, or the topic's ARN.
    pub to: String,
    /// By default, all news.
    #[schema(min_items = 1)]
    pub on: Option<Vec<News>>,
    /// By default, all reports and rankings.
    #[serde(default)]
    pub reports: Vec<String>,
    /// Tells of each revision at once, even one with the same figures.
    #[serde(default)]
    pub every_revision: bool,
    /// The code that was mailed to a new address. An operator needs none.
    pub code: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct SubscriptionView {
    pub subscription: String,
    pub channel: Channel,
    /// A webhook shows only its origin. A group's destination is shown only to operators.
    pub to: Option<String>,
    pub on: Vec<News>,
    /// Empty means all.
    pub reports: Vec<String>,
    pub every_revision: bool,
    /// The group that it belongs to, unless it is the tenant's own.
    pub group: Option<String>,
}

/// One of a tenant's subscriptions, or of its group's.
pub(super) struct Subscriber {
    pub(super) name: String,
    pub(super) group: Option<String>,
    pub(super) subscription: Subscription,
}

impl Subscriber {
    fn is_managed_by(&self, caller: &Caller) -> bool {
        self.group.is_none() || caller.role == Role::Operator
    }

    fn view(self, caller: &Caller) -> SubscriptionView {
        let is_shown = self.is_managed_by(caller);
        let Subscription { to, on, reports, every_revision } = self.subscription;
        SubscriptionView {
            subscription: self.name,
            channel: to.channel(),
            to: is_shown.then(|| to.to_string()),
            on: on.into_iter().collect(),
            reports,
            every_revision,
            group: self.group,
        }
    }
}

impl SubscriptionRequest {
    fn subscription(&self) -> Result<Subscription> {
        let on: BTreeSet<News> = self.on.as_deref().unwrap_or(&News::ALL).iter().copied().collect();
        if on.is_empty() {
            return Err(Kind::Invalid.because("`on` must name some news; leave it out for all"));
        }
        Ok(Subscription {
            to: Destination::parse(self.channel, &self.to)?,
            on,
            reports: BTreeSet::from_iter(self.reports.iter().cloned()).into_iter().collect(),
            every_revision: self.every_revision,
        })
    }
}

impl Engine {
    pub async fn subscriptions(&self, tenant: &Tenant, caller: &Caller) -> Result<Vec<SubscriptionView>> {
        Ok(self.subscribers(tenant).await?.into_iter().map(|subscriber| subscriber.view(caller)).collect())
    }

    /// Makes the subscription, or replaces the one of that name.
    pub async fn subscribe(
        &self,
        tenant: &Tenant,
        caller: &Caller,
        name: &str,
        request: &SubscriptionRequest,
    ) -> Result<SubscriptionView> {
        check_plain_name("subscription", name)?;
        let subscription = request.subscription()?;
        let subscriptions = BTreeMap::from([(name.to_owned(), subscription.clone())]);
        let put = Catalogue { subscriptions, ..Catalogue::default() };
        match (&subscription.to, &request.code) {
            (Destination::Email(email), Some(code)) => self.check_code(tenant, email, code).await?,
            _ => self.check_destinations(tenant, caller, &put).await?,
        }
        self.edit_subscriptions(tenant, || Edit { put: put.clone(), ..Edit::default() }).await?;
        Ok(Subscriber { name: name.to_owned(), group: None, subscription }.view(caller))
    }

    /// Says whether there was such a subscription.
    pub async fn unsubscribe(&self, tenant: &Tenant, name: &str) -> Result<bool> {
        if !self.catalogue(tenant).await?.subscriptions.contains_key(name) {
            return Ok(false);
        }
        let withdrawal =
            || Edit { withdrawn: vec![(EntryKind::Subscription, name.to_owned())], ..Edit::default() };
        self.edit_subscriptions(tenant, withdrawal).await?;
        self.storage.table.delete(&[own_key(tenant, name)]).await?;
        Ok(true)
    }

    async fn edit_subscriptions(&self, tenant: &Tenant, edit: impl Fn() -> Edit) -> Result<()> {
        let mut attempts = self.host.attempts("changing subscriptions");
        while self.edit_catalogue(&tenant.id, |_, _| Ok(edit())).await? == Race::Lost {
            attempts.lost().await?;
        }
        Ok(())
    }

    /// Mail and SNS are sent in the operator's name, so others may use only the addresses and topics
    /// that the tenant has already. Whoever applies a file for a tenant's key asks this first.
    pub async fn check_destinations(
        &self,
        tenant: &Tenant,
        caller: &Caller,
        wanted: &Catalogue,
    ) -> Result<()> {
        if caller.role == Role::Operator || wanted.subscriptions.is_empty() {
            return Ok(());
        }
        let subscribers = self.subscribers(tenant).await?;
        let is_known = |to: &Destination| {
            subscribers.iter().any(|own| own.group.is_none() && own.subscription.to == *to)
        };
        let refusal = wanted.subscriptions.values().find_map(|Subscription { to, .. }| match to {
            Destination::Email(email) if !is_known(to) => Some(format!(
                "{email} has not agreed to mail yet: send it a code with `daybook subscription code`, \
                 then give that to `daybook subscription add --code`"
            )),
            Destination::Sns(_) if !is_known(to) => {
                Some("only an operator may choose an SNS topic".to_owned())
            }
            _ => None,
        });
        refusal.map_or(Ok(()), |refusal| Err(Kind::Forbidden.because(refusal)))
    }

    async fn check_code(&self, tenant: &Tenant, email: &str, code: &str) -> Result<()> {
        if code.trim().eq_ignore_ascii_case(&self.code_for(tenant, email).await?) {
            return Ok(());
        }
        Err(Kind::Invalid.because(format!("that is not the code for {email}")))
    }

    async fn subscribers(&self, tenant: &Tenant) -> Result<Vec<Subscriber>> {
        let (own, shared) = self.own_and_shared(tenant).await?;
        let of = |catalogue: Catalogue, group: Option<String>| {
            let subscriptions = catalogue.subscriptions.into_iter();
            subscriptions.map(move |(name, subscription)| Subscriber {
                name,
                group: group.clone(),
                subscription,
            })
        };
        Ok(of(own, None).chain(of(shared, tenant.group.clone())).collect())
    }

    pub(super) async fn subscriber(&self, tenant: &Tenant, name: &str) -> Result<Subscriber> {
        let mut subscribers = self.subscribers(tenant).await?;
        match subscribers.iter().position(|subscriber| subscriber.name == name) {
            Some(place) => Ok(subscribers.swap_remove(place)),
            None => {
                let names = subscribers.iter().map(|subscriber| &subscriber.name);
                Err(Kind::NotFound.because(unknown("subscription", name, names)))
            }
        }
    }

    pub(super) async fn subscriber_managed_by(
        &self,
        caller: &Caller,
        tenant: &Tenant,
        name: &str,
    ) -> Result<Subscriber> {
        let subscriber = self.subscriber(tenant, name).await?;
        if subscriber.is_managed_by(caller) {
            return Ok(subscriber);
        }
        Err(Kind::Forbidden
            .because(format!("{} belongs to the tenant's group, so this needs an operator", quoted(name))))
    }
}
