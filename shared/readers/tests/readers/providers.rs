//! The example mappings give four providers' exports one sign convention.

use std::{path::Path, sync::Arc};

use daybook_model::{Calendar, Decimal, DefinitionFile};
use daybook_readers::{FileSource, Recipient, Request, read_all};

use crate::support::*;

pub fn example(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/providers").join(name)
}

#[test]
fn each_provider_gives_gross_refunds_and_fees_the_same_signs() {
    let definitions = std::fs::read_to_string(example("daybook.toml")).unwrap();
    let catalogue = DefinitionFile::parse(&definitions).unwrap().catalogue;
    for (provider, currency, first_time, expected) in [
        ("stripe", "USD", "2026-06-10T17:05:11Z", ["165.50", "20.00", "20.40"]),
        ("paypal", "USD", "2026-06-10T17:15:00Z", ["1330.00", "80.00", "44.61"]),
        ("wechat", "CNY", "2026-06-11T01:30:00Z", ["288.00", "50.00", "1.43000"]),
        ("alipay", "CNY", "2026-06-11T02:00:06Z", ["185.00", "50.00", "0.81"]),
    ] {
        let recipient = Recipient::new(Calendar::in_zone("Europe/Berlin").unwrap(), catalogue.clone());
        let mapping = catalogue.mappings[provider].clone();
        let request = Arc::new(Request { mapping, recipients: vec![("shop".into(), recipient)], now: now() });
        let source = Arc::new(FileSource::open(&example(&format!("{provider}.csv"))).unwrap());
        let (batches, summary) = read_all(source, request).unwrap();
        let sum = |field: &str, event_type: Option<&str>| {
            let totals = summary
                .totals
                .iter()
                .filter(|totals| event_type.is_none_or(|name| totals.event_type == name));
            totals.fold(Decimal::ZERO, |sum, totals| sum.checked_add(totals.sums[field]).unwrap()).to_string()
        };
        assert_eq!(
            [sum("amount", Some("payment")), sum("amount", Some("refund")), sum("fee", None)],
            expected
        );
        assert_eq!(summary.warnings, [""; 0]);
        let batch = &batches[0].1;
        assert_eq!(
            [&column(batch, "currency")[0], &column(batch, "time")[0], &column(batch, "feed")[0]],
            [currency, first_time, provider]
        );
        let ids: std::collections::BTreeSet<_> = column(batch, "id").into_iter().collect();
        assert_eq!(ids.len(), batch.rows());
    }
}
