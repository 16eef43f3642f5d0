//! CSV that a spreadsheet opens as it was meant.

use daybook_model::Decimal;

use super::Document;

/// Without it, Excel reads the file in the system's code page.
const BYTE_ORDER_MARK: char = '\u{feff}';
/// Excel shows longer numbers with an exponent, and saves them so.
const SAFE_DIGITS_MAX: usize = 11;

pub(super) fn render(document: &Document) -> Vec<u8> {
    let mut file = String::from(BYTE_ORDER_MARK);
    write_line(&mut file, document.columns.iter().map(|heading| (heading.key.as_str(), false)));
    for line in document.lines().iter() {
        let cells = line.cells().zip(&document.columns);
        write_line(&mut file, cells.map(|(cell, heading)| (cell.unwrap_or(""), heading.role.is_number())));
    }
    file.into_bytes()
}

fn write_line<'a>(file: &mut String, cells: impl Iterator<Item = (&'a str, bool)>) {
    for (place, (text, is_number)) in cells.enumerate() {
        file.extend((place > 0).then_some(','));
        if is_number { file.push_str(text) } else { write_text(file, text) }
    }
    file.push_str("\r\n");
}

/// A long id, one with a leading zero, or one such as `12E5` that reads as having an exponent.
fn would_lose_digits(text: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let text = text.strip_prefix('-').unwrap_or(text);
    match text.split_once(['e', 'E']) {
        Some((before, after)) => is_digits(before) && is_digits(after),
        None => {
            is_digits(text) && (text.len() > SAFE_DIGITS_MAX || (text.len() > 1 && text.starts_with('0')))
        }
    }
}

/// An apostrophe stops a formula, and a closing tab stops an id from becoming a number.
fn write_text(file: &mut String, text: &str) {
    let is_negative_number = text.starts_with('-') && Decimal::parse(text).is_ok();
    let is_formula = text.starts_with(['\t', '\r', '\n'])
        || (text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            && !is_negative_number);
    let would_lose_digits = would_lose_digits(text);
    // Some locales split on semicolons, which would let a formula start in mid-cell.
    if !is_formula && !would_lose_digits && !text.contains([',', ';', '"', '\t', '\r', '\n']) {
        return file.push_str(text);
    }
    file.push('"');
    file.extend(is_formula.then_some('\''));
    file.push_str(&text.replace('"', "\"\""));
    file.extend(would_lose_digits.then_some('\t'));
    file.push('"');
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_labels_that_a_spreadsheet_would_rewrite_are_protected() {
        assert!(["12E5", "123e4567", "-1001234567890", "007"].into_iter().all(super::would_lose_digits));
        assert!(!["0", "-42", "e5", "5e", "web", ""].into_iter().any(super::would_lose_digits));
    }
}
