//! The tenants' calendars and definitions, and their edits.

use daybook_engine::{ApplyOptions, Engine, Result, Scope};
use daybook_model::{Convention, DefinitionFile, TenantId, Zone, parse_clock_time};

use crate::{checks::SUBSCRIPTIONS, dice::Dice};

pub const FEED: &str = "orders";
const GROUP: &str = "shops";

const ZONES: [&str; 7] = [
    "UTC",
    "Asia/Shanghai",
    "Asia/Kathmandu",
    "Australia/Lord_Howe",
    "Europe/Berlin",
    "America/Havana",
    "America/Los_Angeles",
];

const METRICS: &str = r#"
[metrics]
events = { aggregate = "count" }
orders = { event = "payment", aggregate = "count" }
gross = { event = "payment", aggregate = "sum", field = "amount" }
refunds = { event = "refund", aggregate = "sum", field = "amount" }
buyers = { event = "payment", aggregate = "distinct", field = "user" }
back = { event = "payment", aggregate = "retained", field = "user", lag = 1 }
net = { formula = "gross - refunds" }
"#;

/// The versions of the report that every tenant has.
const SALES: [&str; 3] = [
    r#"by = ["channel"]
       metrics = ["events", "gross", "buyers", "net"]"#,
    r#"by = ["type"]
       metrics = ["events", "gross", "back"]"#,
    r#"metrics = ["events", "net"]
       keep_replaced_days = 1"#,
];

/// A seed may have one of these besides.
const OTHERS: [(&str, &str); 3] = [
    ("settled", "[reports.settled]\nperiod = \"day\"\nmetrics = [\"events\", \"net\"]\nfeeds = [\"orders\"]"),
    ("weekly", "[reports.weekly]\nperiod = \"week\"\nby = [\"time.day\"]\nmetrics = [\"gross\", \"buyers\"]"),
    ("best", "[rankings.best]\nperiod = \"day\"\nmetric = \"gross\"\ntarget = \"user\"\ntop = 2"),
];

#[derive(Clone, Copy)]
pub struct Definitions {
    other: Option<(&'static str, &'static str)>,
    first_version: usize,
    is_shared: bool,
    has_subscribers: bool,
}

pub fn convention(dice: &Dice) -> Convention {
    let zone = Zone::named(dice.pick(&ZONES)).expect("these are zones");
    let day_starts = parse_clock_time(dice.pick(&["00:00", "00:00", "02:30"])).expect("these are times");
    Convention { day_starts, ..Convention::new(zone) }
}

impl Definitions {
    pub fn some(dice: &Dice) -> Self {
        let other = OTHERS.get(dice.pick(&[0, 0, 1, 2, 3, 3, 3])).copied();
        Self {
            other,
            first_version: dice.below(SALES.len()),
            is_shared: dice.one_in(3),
            has_subscribers: dice.one_in(2),
        }
    }

    pub fn group(self) -> Option<String> {
        self.is_shared.then(|| GROUP.to_owned())
    }

    pub fn wait_for_seals(self) -> bool {
        self.other == Some(OTHERS[0])
    }

    pub fn some_report(self, dice: &Dice) -> &'static str {
        self.other.filter(|_| dice.one_in(2)).map_or("sales", |(name, _)| name)
    }

    pub async fn apply(self, engine: &Engine, tenant: &TenantId, edits: usize) -> Result<()> {
        let (heading, scope) = match self.is_shared {
            true => (format!("group = \"{GROUP}\""), Scope::Everything),
            false => (String::new(), Scope::Tenant(tenant.clone())),
        };
        let (sales, other) =
            (SALES[(self.first_version + edits) % SALES.len()], self.other.unwrap_or_default().1);
        let subscriptions = if self.has_subscribers { SUBSCRIPTIONS } else { "" };
        let text =
            format!("{heading}{METRICS}{subscriptions}\n[reports.sales]\nperiod = \"day\"\n{sales}\n{other}");
        let file = DefinitionFile::parse(&text).expect("these are definitions");
        engine.apply(&file, &ApplyOptions { dry_run: false, prune: false, scope }).await.map(drop)
    }
}
