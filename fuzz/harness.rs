//! What the fuzz targets share. Any input is read or refused, and none panics.

use std::sync::{Arc, LazyLock};

use daybook_model::{Calendar, Catalogue, Mapping};
use daybook_readers::{BytesSource, Recipient, Request, events, read_all};

const NOW: &str = "2026-12-31T00:00:00Z";
const DEFINITIONS: &str = r#"
[metrics]
gross = { event = "payment", aggregate = "sum", field = "amount", where = { status = { not = ["void"] } } }

[mappings.split]
id_column = ["id", "shop"]
time_column = ["date", "time"]
timezone_column = "zone"
set = { amount = "abs(gross) / 3" }
where = { shop = { not = ["test"] } }
"#;

static RECIPIENT: LazyLock<Recipient> = LazyLock::new(|| {
    Recipient::new(Calendar::in_zone("America/New_York").unwrap(), Catalogue::parse(DEFINITIONS).unwrap())
});

/// Reads the file without options and with a mapping.
pub fn read_file(content: &[u8]) {
    for mapping in [Mapping::default(), RECIPIENT.catalogue.mappings["split"].clone()] {
        let recipients = vec![("acme".to_owned(), RECIPIENT.clone())];
        let request = Arc::new(Request { mapping, recipients, now: NOW.parse().unwrap() });
        match read_all(Arc::new(BytesSource::new("input", content.to_vec())), request) {
            Ok((batches, summary)) => {
                assert_eq!(batches.iter().map(|(_, batch)| batch.rows() as u64).sum::<u64>(), summary.events);
                assert!(!summary.to_string().is_empty());
            }
            Err(refusal) => assert!(refusal.count > 0 && !refusal.to_string().is_empty()),
        }
    }
}

pub fn read_body(body: &[u8]) {
    match events(body, &RECIPIENT, NOW.parse().unwrap()) {
        Ok(batch) => assert_eq!(batch.times().len(), batch.rows()),
        Err(refusal) => assert!(refusal.count > 0 && !refusal.to_string().is_empty()),
    }
}
