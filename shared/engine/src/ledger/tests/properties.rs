//! Any history of batches, voids and postings leaves the events that the naive reference has.

use jiff::SignedDuration;

use super::*;

pub(crate) struct Dice(Seeded);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Seeded(!seed, 0.into()))
    }

    pub fn below(&self, limit: u64) -> u64 {
        self.0.next_u64() % limit
    }

    pub fn pick<'a>(&self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// From so few values that repeats and corrections are common.
    pub fn event(&self) -> Sent {
        let time = at(NOON) + SignedDuration::from_hours(11 * self.below(3) as i64);
        Sent::new(self.pick(&["payment", "payment", "refund"]), &self.below(12).to_string(), time)
            .with("amount", self.pick(&["1.5", "1.50", "20", ""]))
            .with("feed", self.pick(&["", "", "", "shop"]))
            .with("event_version", self.pick(&["", "", "", "", "1", "2"]))
    }
}

/// Settings under which a handful of rows is cut, spilled and merged like millions.
pub(crate) fn cramped(dice: &Dice) -> Settings {
    let (segment_rows_max, spill_bytes_max) = (1 << dice.below(6), 64 << dice.below(8));
    Settings { segment_rows_max, spill_bytes_max, ..Settings::default() }
}

/// Which of two equal spellings is kept depends on which came first in a batch.
pub(crate) fn spelled_alike(events: Vec<Sent>) -> Vec<Sent> {
    events
        .into_iter()
        .map(|event| event.clone().with("amount", event.get("amount").replace("1.50", "1.5")))
        .collect()
}

#[tokio::test]
async fn the_ledger_agrees_with_the_reference() {
    for seed in 0..40 {
        let dice = Dice::new(seed);
        let books = Books::with(seed, cramped(&dice)).await;
        let mut reference = daybook_reference::Ledger::default();
        for _ in 0..25 {
            let id = dice.below(12).to_string();
            match dice.below(8) {
                0 if books.engine.void(&books.tenant, &[payment_named(&id)], "why").await.is_ok() => {
                    reference.void("", "payment", &id)
                }
                1 if books.engine.restore(&books.tenant, &[payment_named(&id)], "").await.is_ok() => {
                    reference.restore("", "payment", &id)
                }
                2 | 3 => drop(books.post().await),
                4 => {
                    let live = books.engine.live_ledger(&books.tenant).await.unwrap();
                    assert_eq!(
                        spelled_alike(events_of(&live).await),
                        spelled_alike(reference.events()),
                        "seed {seed}"
                    );
                }
                _ => {
                    let events: Vec<Sent> = (0..=dice.below(6)).map(|_| dice.event()).collect();
                    let accepted = books.engine.accept(&books.tenant, batch(&events), None).await;
                    assert_eq!(accepted.is_ok(), reference.accept(&events).is_ok(), "seed {seed}");
                }
            }
        }
        assert_eq!(
            spelled_alike(events_of(&books.post().await).await),
            spelled_alike(reference.events()),
            "seed {seed}"
        );
    }
}
