//! The words with which a row says that it adds up others.

use super::guard;

const LABEL_BYTES_MAX: usize = 40;
const WORDS: [&str; 24] = [
    "total",
    "totals",
    "subtotal",
    "sub-total",
    "grand total",
    "sum",
    "summary",
    "summe",
    "gesamt",
    "gesamtsumme",
    "zwischensumme",
    "totale",
    "totaal",
    "totalt",
    "合计",
    "总计",
    "小计",
    "汇总",
    "总和",
    "合計",
    "總計",
    "総計",
    "小計",
    "합계",
];

/// `Total`, `Grand total:`, `Total (3 rows)` or `合计`.
pub(crate) fn is_total(cell: &str) -> bool {
    after_word(cell)
        .is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with([':', '：', '(', '（']))
}

/// Also `Total for June`, and so `Total Wine` too.
#[inline]
pub(crate) fn may_be_total(cell: &str) -> bool {
    after_word(cell).is_some()
}

pub(crate) fn may_begin(first: u8) -> bool {
    guard::may_begin(first) || WORDS.iter().any(|word| word.as_bytes()[0] == first.to_ascii_lowercase())
}

#[inline]
fn after_word(cell: &str) -> Option<&str> {
    let cell = guard::strip(cell);
    let [first, second, ..] = *cell.as_bytes() else { return None };
    let start = [first.to_ascii_lowercase(), second.to_ascii_lowercase()];
    let may_be = matches!(&start, b"to" | b"su" | b"gr" | b"ge" | b"zw") || !first.is_ascii();
    if !may_be || cell.len() > LABEL_BYTES_MAX {
        return None;
    }
    WORDS.iter().find_map(|word| {
        let (start, rest) = cell.split_at_checked(word.len())?;
        let is_whole_word = rest.is_empty() || rest.starts_with([' ', ':', '：', '(', '（']);
        (start.eq_ignore_ascii_case(word) && is_whole_word).then_some(rest)
    })
}
