//! CSV that a spreadsheet opens as it was meant.

use daybook_model::{Decimal, MONTH_NAMES};
use jiff::civil::Date;

use super::Document;
use crate::{figures::Heading, kernel::dimension::period_kind};

/// Without it, Excel reads the file in the system's code page.
const BYTE_ORDER_MARK: char = '\u{feff}';
/// Excel shows longer numbers with an exponent, and saves them so.
const SAFE_DIGITS_MAX: usize = 11;
const MARKS: [&str; 9] = ["e", "am", "pm", "年", "月", "日", "时", "分", "秒"];

pub(super) fn render(document: &Document) -> Vec<u8> {
    let mut file = String::from(BYTE_ORDER_MARK);
    write_line(&mut file, document.columns.iter().map(|heading| (heading.key.as_str(), false)));
    for line in document.lines().iter() {
        let cells = line.cells().zip(&document.columns);
        write_line(&mut file, cells.map(|(cell, heading)| (cell.unwrap_or(""), is_own(heading))));
    }
    file.into_bytes()
}

/// Figures and the labels of periods are Daybook's own writing, and need no guard.
fn is_own(heading: &Heading) -> bool {
    heading.role.is_number() || period_kind(&heading.key).is_some()
}

fn write_line<'a>(file: &mut String, cells: impl Iterator<Item = (&'a str, bool)>) {
    for (place, (text, is_own)) in cells.enumerate() {
        file.extend((place > 0).then_some(','));
        if is_own { file.push_str(text) } else { write_text(file, text) }
    }
    file.push_str("\r\n");
}

/// Whether a spreadsheet may show the label as something else: `007` as 7, `3-4` or `MAR1` as a date,
/// `12E5` as a million. A short plain number and a whole ISO date stay what they are.
fn would_be_rewritten(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let mut words = text.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
    if digits == 0 || !words.all(may_be_in_a_number_or_date) {
        return false;
    }
    let is_plain_number = digits <= SAFE_DIGITS_MAX
        && Decimal::parse(text).is_ok_and(|number| number.normalized().to_string() == text);
    !is_plain_number && !text.parse::<Date>().is_ok_and(|date| date.to_string() == text)
}

fn may_be_in_a_number_or_date(word: &str) -> bool {
    let is_start_of =
        |whole: &str| whole.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(word))
        || word.len() >= 3 && MONTH_NAMES.into_iter().any(is_start_of)
}

/// An apostrophe stops a formula, and a closing tab stops a label from becoming a number or a date.
fn write_text(file: &mut String, text: &str) {
    let is_negative_number = text.starts_with('-') && Decimal::parse(text).is_ok();
    let is_formula = text.starts_with(['\t', '\r', '\n'])
        || (text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            && !is_negative_number);
    let needs_tab = !is_formula && would_be_rewritten(text);
    // Some locales split on semicolons, which would let a formula start in mid-cell.
    if !is_formula && !needs_tab && !text.contains([',', ';', '"', '\t', '\r', '\n']) {
        return file.push_str(text);
    }
    file.push('"');
    file.extend(is_formula.then_some('\''));
    file.push_str(&text.replace('"', "\"\""));
    file.extend(needs_tab.then_some('\t'));
    file.push('"');
}

#[cfg(test)]
mod tests {
    use super::would_be_rewritten;

    #[test]
    fn only_labels_that_a_spreadsheet_would_rewrite_are_protected() {
        let numbers = "12E5|123e4567|1.5E-3|-1001234567890|007|1.10|1,000|50%|(5)|$5";
        let dates = "3-4|1/2|1 1/2|1.2.3|2026-06|10:30|5 PM|MAR1|Sept 2|1-june|3月4日";
        for label in numbers.split('|').chain(dates.split('|')) {
            assert!(would_be_rewritten(label), "{label}");
        }
        for label in ["0", "-42", "1.5", "2026-06-11", "u17", "sku-3-4", "May", "web", "3号店", ""] {
            assert!(!would_be_rewritten(label), "{label}");
        }
    }
}
