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

/// An apostrophe stops a formula, and a closing tab stops an id from becoming a number.
fn write_text(file: &mut String, text: &str) {
    let is_negative_number = text.starts_with('-') && Decimal::parse(text).is_ok();
    let is_formula = text.starts_with(['\t', '\r', '\n'])
        || (text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            && !is_negative_number);
    let would_lose_digits = text.bytes().all(|byte| byte.is_ascii_digit())
        && (text.len() > SAFE_DIGITS_MAX || (text.len() > 1 && text.starts_with('0')));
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
