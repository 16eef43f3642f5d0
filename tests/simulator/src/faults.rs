//! What can go wrong, and how often it does under one seed.

use std::collections::BTreeMap;

use crate::dice::Dice;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// A call fails without effect.
    Failure,
    /// A call takes effect and reports a failure.
    LostReply,
    /// A write reports a failure, and takes effect afterwards.
    LateEffect,
    /// A write is tried twice by the client library, and so is refused by its own first try.
    OwnRefusal,
    /// A call with many keys or messages does some of them and fails.
    PartialBatch,
    SlowCall,
    TransactionConflict,
    /// A spell begins in which most calls are turned away.
    Throttling,
    LaggingIndex,
    /// A page is short, or empty, and has a cursor.
    ShortPage,
    LostMessage,
    RepeatedMessage,
    /// Messages sent later overtake it.
    DelayedMessage,
    /// A message is given to a second worker while the first is still at it.
    VisibilityExpiry,
    MissedTick,
    CorruptedStagedResult,
    ClockSkew,
    /// A process dies between two calls.
    Kill,
    /// A process stops between two calls for longer than any lease, and then goes on.
    Sleep,
    /// Likewise, for long enough that a clean-up may come and go.
    LongSleep,
    /// A subscriber refuses a notice, or takes it and reports a failure.
    ReceiverFailure,
}

/// Each fault, and at its worst, one in how many of its chances it takes.
const ODDS: [(Fault, usize); 21] = [
    (Fault::Failure, 40),
    (Fault::LostReply, 40),
    (Fault::LateEffect, 15),
    (Fault::OwnRefusal, 6),
    (Fault::PartialBatch, 4),
    (Fault::SlowCall, 8),
    (Fault::TransactionConflict, 10),
    (Fault::Throttling, 400),
    (Fault::LaggingIndex, 5),
    (Fault::ShortPage, 2),
    (Fault::LostMessage, 2),
    (Fault::RepeatedMessage, 2),
    (Fault::DelayedMessage, 2),
    (Fault::VisibilityExpiry, 3),
    (Fault::MissedTick, 3),
    (Fault::CorruptedStagedResult, 3),
    (Fault::ClockSkew, 1),
    (Fault::Kill, 60),
    (Fault::Sleep, 25),
    (Fault::LongSleep, 60),
    (Fault::ReceiverFailure, 2),
];

impl Fault {
    pub fn all() -> impl Iterator<Item = Self> {
        ODDS.into_iter().map(|(fault, _)| fault)
    }
}

/// A seed has only some of the faults, since all at once would hide each other's effects.
pub fn odds(dice: &Dice) -> BTreeMap<Fault, usize> {
    let rarity = dice.pick(&[1, 2, 2, 4]);
    let chosen = ODDS.into_iter().filter(|_| dice.one_in(rarity));
    chosen.map(|(fault, odds)| (fault, odds * dice.pick(&[1, 3, 10]))).collect()
}
