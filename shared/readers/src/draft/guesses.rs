//! Which column is which, going by its name and its first values. A guess only ever goes into a draft.

use std::collections::BTreeSet;

use daybook_compute::batch::Column;
use daybook_model::{Mapping, event, quoted};

use crate::{
    columns,
    evidence::FieldEvidence,
    interpret::stored_name,
    plan::Plan,
    problems::Problem,
    rows::{Field, Rows},
    values::{currency, guard, time, zone::WrittenZone},
};

/// Each list is in order of preference, and a word may be any part of a name.
const TIME_WORDS: &[&str] = &[
    "交易时间",
    "完成时间",
    "paid",
    "creat",
    "创建",
    "date",
    "time",
    "datum",
    "stamp",
    "_at",
    "时间",
    "日期",
];
const ID_WORDS: &[&str] = &[
    "transaction_id",
    "payment_id",
    "charge_id",
    "order_id",
    "交易号",
    "订单号",
    "uuid",
    "_id",
    "id",
    "number",
    "no",
    "ref",
];
const TYPE_WORDS: &[&str] = &["type", "category", "kind", "业务类型", "交易状态"];
const AMOUNT_WORDS: &[&str] = &[
    "gross",
    "amount",
    "应结订单金额",
    "商家实收",
    "金额",
    "金額",
    "brutto",
    "betrag",
    "total",
    "revenue",
    "sales",
    "umsatz",
    "montant",
    "importe",
];
const QUANTITY_WORDS: &[&str] = &["quantity", "qty", "units", "menge", "数量"];
const PRICE_WORDS: &[&str] = &["price", "preis", "prix", "单价"];
const FEE_WORDS: &[&str] = &["fee", "commission", "gebühr", "手续费", "服务费", "手数料"];
const BUYER_WORDS: &[&str] =
    &["user", "customer", "buyer", "client", "kunde", "from_email", "用户", "买家", "对方账户"];
const CURRENCY_WORDS: &[&str] = &["currency", "währung", "货币", "币种"];
const DIMENSION_WORDS: &[&str] = &[
    "channel", "country", "region", "store", "shop", "method", "category", "status", "渠道", "门店", "类型",
];
const SALE_WORDS: &[&str] =
    &["payment", "charge", "sale", "order", "purchase", "success", "zahlung", "交易", "支付"];
const REFUND_WORDS: &[&str] = &["refund", "return", "chargeback", "reversal", "rückzahlung", "退款", "返金"];

const GROUPS_MAX: usize = 60;

fn rank(name: &str, words: &[&str]) -> Option<usize> {
    let name = name.to_lowercase();
    words.iter().position(|word| name.contains(word))
}

/// Whether most of the column's values pass.
fn mostly(field: &Field, test: impl Fn(&str) -> bool) -> bool {
    let mut passing = 0;
    columns::tally(&field.column, |text, count| passing += if test(guard::strip(text)) { count } else { 0 });
    passing > 0 && passing * 2 >= columns::count_filled(&field.column) as u64
}

pub(super) fn time_columns(rows: &Rows, given: &Mapping) -> Result<Vec<String>, Problem> {
    if !given.time_column.is_empty() {
        return Ok(given.time_column.clone());
    }
    let is_time = |field: &&Field| match rank(&field.name, TIME_WORDS) {
        Some(_) => mostly(field, |text| time::parse(text).is_some()),
        None => mostly(field, time::is_spelled_time),
    };
    let preference = |field: &&Field| {
        let has_gaps = columns::count_filled(&field.column) * 10 < rows.len() * 9;
        (field.name != event::TIME, has_gaps, rank(&field.name, TIME_WORDS).unwrap_or(usize::MAX))
    };
    let Some(date) = rows.fields.iter().filter(is_time).min_by_key(preference) else {
        return Err(Problem::new(
            "no column holds dates or times",
            "name the one that does with --time-column",
        ));
    };
    let is_date_alone = mostly(date, |text| time::parse(text).is_some_and(|written| written.clock.is_none()));
    let clock = rows.fields.iter().find(|field| is_date_alone && mostly(field, time::is_clock_alone));
    Ok([date].into_iter().chain(clock).map(|field| field.heading.clone()).collect())
}

/// One column of the first rows.
pub(super) struct Profile {
    pub heading: String,
    name: String,
    /// As definitions should spell it.
    pub field: String,
    column: Column,
    evidence: FieldEvidence,
    distinct: BTreeSet<String>,
}

impl Profile {
    pub fn is_mostly_negative(&self) -> bool {
        let is_positive = |text: &&String| is_nonzero(text) && !text.contains(['-', '(', '−']);
        self.evidence.negatives as usize > self.distinct.iter().filter(is_positive).count()
    }

    fn is_number(&self) -> bool {
        self.evidence.holds_numbers()
    }

    /// 1, 2, 3 start again in the next export, and would overwrite this one's events.
    fn is_row_number(&self) -> bool {
        let is_small =
            |text: &String| text.parse::<usize>().is_ok_and(|number| number <= self.distinct.len());
        self.distinct.iter().all(is_small)
    }
}

pub(super) struct Sample {
    rows: usize,
    profiles: Vec<Profile>,
}

impl Sample {
    pub fn new(mut rows: Rows, plan: &Plan) -> Self {
        let is_data = rows.field_or_empty(&plan.time[0]).column.map(|text| time::parse(text).is_some());
        rows.retain(&is_data);
        let others = rows.fields.iter().enumerate().filter(|(_, field)| !plan.time.contains(&field.name));
        let profiles = others.map(|(index, Field { heading, name, column, .. })| {
            let mut distinct = BTreeSet::new();
            columns::tally(column, |text, _| _ = distinct.insert(guard::strip(text).to_owned()));
            distinct.remove("");
            let stored = stored_name(name, plan, |name| rows.field(name).is_some()).unwrap_or(name.clone());
            let field = if stored == event::field_name(heading) { heading.clone() } else { stored };
            let evidence = FieldEvidence::gather(&rows, index, plan);
            Profile {
                heading: heading.clone(),
                name: name.clone(),
                field,
                column: column.clone(),
                evidence,
                distinct,
            }
        });
        Self { rows: rows.len(), profiles: profiles.collect() }
    }

    /// The columns that pass the test and have one of the words in their name, the likeliest first.
    fn named(&self, words: &[&str], test: impl Fn(&Profile) -> bool) -> Vec<&Profile> {
        let mut found: Vec<_> =
            self.profiles.iter().filter(|profile| !profile.distinct.is_empty() && test(profile)).collect();
        found.retain(|profile| rank(&profile.name, words).is_some());
        found.sort_by_key(|profile| (!words.contains(&profile.name.as_str()), rank(&profile.name, words)));
        found
    }

    fn get(&self, column: &str) -> Option<&Profile> {
        self.profiles.iter().find(|profile| profile.name == event::field_name(column))
    }

    /// Adds the columns that `mapping` leaves open and that need a flag.
    pub fn complete(&self, mut mapping: Mapping, notes: &mut Vec<String>) -> Mapping {
        let heading = |found: Vec<&Profile>| found.first().map(|profile| profile.heading.clone());
        if matches!(mapping.time_column.as_slice(), [only] if event::field_name(only) == event::TIME) {
            mapping.time_column.clear();
        }
        if mapping.event_type.is_none() && mapping.type_column.is_none() && self.get(event::TYPE).is_none() {
            let has_refunds =
                |profile: &Profile| profile.distinct.iter().any(|value| rank(value, REFUND_WORDS).is_some());
            mapping.type_column = heading(self.named(TYPE_WORDS, has_refunds));
        }
        if mapping.id_column.is_empty() {
            let has_refunds = !self.sale_and_refund_types(&mapping).1.is_empty();
            mapping.id_column.extend(self.id(has_refunds, notes));
        }
        if mapping.timezone.is_none() && mapping.timezone_column.is_none() {
            let is_zones =
                |profile: &Profile| profile.distinct.iter().all(|zone| WrittenZone::parse(zone).is_ok());
            mapping.timezone_column = heading(self.named(&["timezone", "time_zone", "zeitzone"], is_zones));
        }
        if mapping.currency_column.is_none() {
            mapping.currency_column = self.currency(&mapping, notes);
        }
        mapping
    }

    /// One order can be refunded twice, so its number does not identify a refund.
    fn id(&self, has_refunds: bool, notes: &mut Vec<String>) -> Option<String> {
        if let Some(id) = self.get(event::ID) {
            if id.distinct.len() < self.rows {
                notes.push(format!(
                    "{} repeats; name the columns that identify a row with --id-column",
                    quoted(&id.heading)
                ));
            }
            return None;
        }
        let is_id = |profile: &Profile| {
            let ends_as_id = ID_WORDS.iter().any(|word| profile.name.trim_end_matches('.').ends_with(word));
            let is_of_another = rank(&profile.name, BUYER_WORDS)
                .or(rank(&profile.name, &["product", "item", "sku", "paid"]))
                .is_some();
            let is_of_an_order = has_refunds && rank(&profile.name, &["order", "订单", "交易号"]).is_some();
            ends_as_id
                && !is_of_another
                && !is_of_an_order
                && profile.distinct.len() == self.rows
                && !profile.is_row_number()
        };
        let id = self.named(ID_WORDS, is_id).first().map(|id| id.heading.clone());
        notes.push(match &id {
            Some(id) => format!(
                "{} is taken as the id, so a later row with the same one corrects the earlier",
                quoted(id)
            ),
            None => "no column identifies a row, so rows are known by their values and equal rows all count"
                .to_owned(),
        });
        id
    }

    fn currency(&self, mapping: &Mapping, notes: &mut Vec<String>) -> Option<String> {
        let found = self.named(CURRENCY_WORDS, |profile| {
            profile.distinct.iter().all(|text| currency::code(text).is_some())
        });
        if let [first, second, ..] = found.as_slice() {
            let (first, second) = (quoted(&first.heading), quoted(&second.heading));
            let advice = format!("check that the amounts are in {first}, or pass --currency-column");
            notes.push(format!("{second} is a second currency column; {advice}"));
        }
        let sign = self.amount().last().and_then(|amount| amount.evidence.currency_signs.first());
        if let Some(sign) = sign.filter(|_| found.is_empty() && mapping.currency.is_none()) {
            notes.push(format!(
                "amounts are in {}; name that currency with --currency to keep it apart from others",
                quoted(sign)
            ));
        }
        found.first().filter(|first| first.name != event::CURRENCY).map(|first| first.heading.clone())
    }

    /// One column, or a quantity and a price, or none.
    pub fn amount(&self) -> Vec<&Profile> {
        let is_amount = |profile: &Profile| {
            profile.is_number()
                && rank(&profile.name, FEE_WORDS).or(rank(&profile.name, REFUND_WORDS)).is_none()
        };
        let first = |words| self.named(words, is_amount).first().copied();
        let fraction =
            || self.profiles.iter().find(|profile| is_amount(profile) && profile.evidence.has_fractions());
        match (first(AMOUNT_WORDS), first(QUANTITY_WORDS), first(PRICE_WORDS)) {
            (Some(amount), ..) | (None, None, Some(amount)) => vec![amount],
            (None, Some(quantity), Some(price)) => vec![quantity, price],
            (None, _, None) => fraction().into_iter().collect(),
        }
    }

    /// The column that holds what was refunded, unless the amount of a refund's row does.
    pub fn refunded(&self, mapping: &Mapping) -> Option<&Profile> {
        let refunds = self.sale_and_refund_types(mapping).1;
        if let Some((types, amount)) = self.type_column(mapping).zip(self.amount().first()) {
            let is_refund =
                types.column.map(|name| refunds.iter().any(|refund| refund == guard::strip(name)));
            if amount.column.map(is_nonzero).into_iter().zip(is_refund).any(|both| both == (true, true)) {
                return None;
            }
        }
        let is_amount =
            |profile: &Profile| profile.is_number() && rank(&profile.name, AMOUNT_WORDS).is_some();
        self.named(REFUND_WORDS, is_amount).first().copied()
    }

    fn type_column(&self, mapping: &Mapping) -> Option<&Profile> {
        self.get(mapping.type_column.as_deref().or(mapping.event_type.is_none().then_some(event::TYPE))?)
    }

    pub fn fee(&self) -> Option<&Profile> {
        self.named(FEE_WORDS, Profile::is_number).first().copied()
    }

    pub fn buyer(&self, mapping: &Mapping) -> Option<&Profile> {
        let is_buyer = |profile: &Profile| {
            !is_named_by(mapping, profile) && rank(&profile.name, &["amount", "currency"]).is_none()
        };
        self.named(BUYER_WORDS, is_buyer).first().copied()
    }

    pub fn dimensions(&self, mapping: &Mapping) -> impl Iterator<Item = &Profile> {
        let is_dimension = |profile: &Profile| {
            profile.distinct.len() <= GROUPS_MAX
                && !profile.is_number()
                && !is_named_by(mapping, profile)
                && profile.name != event::TYPE
                && rank(&profile.name, REFUND_WORDS).is_none()
        };
        self.named(DIMENSION_WORDS, is_dimension).into_iter()
    }

    /// Both are empty if every event is a sale.
    pub fn sale_and_refund_types(&self, mapping: &Mapping) -> (Vec<String>, Vec<String>) {
        let types = self.type_column(mapping).map(|profile| &profile.distinct);
        let types = types.into_iter().flatten().take(GROUPS_MAX).cloned();
        let (refunds, others): (Vec<_>, Vec<_>) = types.partition(|name| rank(name, REFUND_WORDS).is_some());
        let sales: Vec<String> =
            others.iter().filter(|name| rank(name, SALE_WORDS).is_some()).cloned().collect();
        match (sales.is_empty(), refunds.is_empty()) {
            (true, true) => (Vec::new(), Vec::new()),
            (true, false) if others.is_empty() => (vec!["payment".to_owned()], refunds),
            (true, false) => (others, refunds),
            (false, _) => (sales, refunds),
        }
    }
}

fn is_named_by(mapping: &Mapping, profile: &Profile) -> bool {
    let mut named = mapping.id_column.iter().chain(&mapping.type_column).chain(&mapping.currency_column);
    named.any(|column| event::field_name(column) == profile.name)
}

fn is_nonzero(number: &str) -> bool {
    number.contains(|digit| matches!(digit, '1'..='9'))
}
