//! Values as a clean file would have them: no guards, plain numbers, and accents in one form.

use daybook_compute::batch::{Column, ColumnBuilder};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::{Origin, Prior};
use crate::{
    columns,
    evidence::{Choice, FieldEvidence},
    findings::Findings,
    limits::TEXT_BYTES_MAX,
    plan::Plan,
    problems::{Problem, Problems},
    rows::{Field, Rows},
    values::{guard, number},
};

pub(super) fn clean(rows: &mut Rows, origin: Origin, plan: &Plan, findings: &mut Findings) {
    for field in &rows.fields {
        check_length(rows, field, TEXT_BYTES_MAX, &mut findings.problems);
    }
    if let Origin::File(prior) = origin {
        follow_conventions(rows, prior, plan, findings);
    }
    for Field { column, .. } in rows.fields.iter_mut().filter(|field| may_be_decomposed(&field.column)) {
        *column = columns::rewrite(column, columns::builder_like(column), |text, composed| {
            composed.extend(text.nfc())
        });
    }
}

pub(super) fn check_length(rows: &Rows, field: &Field, bytes_max: usize, problems: &mut Problems) {
    if columns::longest_text(&field.column) <= bytes_max {
        return;
    }
    for row in columns::rows_where(&field.column, |text| text.len() > bytes_max) {
        let fault = || Problem::new(format!("is longer than {bytes_max} bytes"), "shorten it");
        problems.add(rows.place_of(row), || field.blame(row, fault()));
    }
}

/// `é` and `e` with a separate accent look the same, and must not be two groups in a report.
fn may_be_decomposed(column: &Column) -> bool {
    let bytes = columns::texts(column).map_or(&[][..], |texts| texts.value_data());
    // Latin letters and Chinese characters never combine with what comes before them.
    let may_combine = |letter: &char| !matches!(letter, '\0'..'\u{300}' | '\u{4e00}'..='\u{9fff}');
    let is_composed = |all: &str| is_nfc_quick(all.chars().filter(may_combine)) == IsNormalized::Yes;
    !bytes.is_ascii() && !simdutf8::basic::from_utf8(bytes).is_ok_and(is_composed)
}

fn follow_conventions(rows: &mut Rows, prior: &Prior, plan: &Plan, findings: &mut Findings) {
    for (index, field) in rows.fields.iter().enumerate() {
        findings.evidence.fields.insert(field.name.clone(), FieldEvidence::gather(rows, index, plan));
    }
    let known = prior.with(&findings.evidence);
    for Field { name, column, .. } in &mut rows.fields {
        let own = &findings.evidence.fields[name];
        let (is_guarded, mark) = (known.is_guarded(name), known.mark(name, plan.mapping()));
        if own.guarded > 0 {
            findings.choices.insert(Choice::Guarded(name.clone(), is_guarded));
        }
        if own.depends_on_mark() {
            findings.choices.insert(Choice::Mark(name.clone(), mark));
        }
        let mark = mark.filter(|mark| own.is_changed_by(*mark));
        let builder = match mark {
            Some(_) => ColumnBuilder::with_capacity(column.len()),
            None if own.guarded > 0 => columns::builder_like(column),
            None => continue,
        };
        *column = columns::rewrite(column, builder, |text, clean| {
            let text = match own.guarded {
                0 => text,
                _ if is_guarded => guard::strip(text),
                _ => guard::strip_if_sure(text),
            };
            match mark {
                Some(mark) => number::write_plain(text, mark, clean),
                None => clean.push_str(text),
            }
        });
    }
}
