//! What may be a name, and what to say when one is unknown.

const NAME_CHARACTERS_MAX: usize = 64;
/// Longer text is cut in messages, and never compared for likeness.
const QUOTED_CHARACTERS_MAX: usize = 80;
const CHOICES_LISTED_MAX: usize = 12;

/// Input that breaks a rule, with a message for the person who wrote it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest(name: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let length = name.chars().count();
    if length > QUOTED_CHARACTERS_MAX {
        return None;
    }
    let name = name.to_lowercase();
    let likely = |candidate: &str| {
        let lowered = candidate.to_lowercase();
        let edits = strsim::osa_distance(&name, &lowered);
        let is_part = length >= 3 && lowered.contains(&name);
        (is_part || (edits <= length.div_ceil(3) && edits < length)).then(|| (edits, candidate.to_owned()))
    };
    let likeliest = candidates.into_iter().filter_map(|candidate| likely(candidate.as_ref())).min();
    likeliest.map(|(_, candidate)| candidate)
}

/// Says that there is no such `what`, with the nearest name or else a short list of them all.
pub fn unknown(what: &str, name: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Invalid {
    let candidates: Vec<String> = candidates.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let advice = match nearest(name, &candidates) {
        Some(nearest) => format!("; did you mean `{nearest}`?"),
        None if (1..=CHOICES_LISTED_MAX).contains(&candidates.len()) => {
            format!("; choose from: {}", candidates.join(", "))
        }
        None => String::new(),
    };
    Invalid(format!("unknown {what} {}{advice}", quoted(name)))
}

/// Users' text for a message: short, and without characters that a terminal would act on.
pub fn quoted(text: &str) -> String {
    let printable = |character: char| if character.is_control() { '\u{fffd}' } else { character };
    let start: String = text.chars().take(QUOTED_CHARACTERS_MAX).map(printable).collect();
    let is_cut = text.chars().nth(QUOTED_CHARACTERS_MAX).is_some();
    format!("`{start}{}`", if is_cut { "…" } else { "" })
}

/// For tenants and metrics, whose names often come from data.
pub fn check_name(what: &str, name: &str) -> Result<(), Invalid> {
    let is_allowed = |character: char| !character.is_control() && !"/\\".contains(character);
    check(what, name, is_allowed, "without slashes or outer spaces")
}

/// For reports, rankings, groups and mappings, whose names go into addresses and file names.
pub fn check_plain_name(what: &str, name: &str) -> Result<(), Invalid> {
    let is_allowed = |character: char| character.is_alphanumeric() || "_-.".contains(character);
    check(what, name, is_allowed, "that are letters, digits, `_`, `-` or `.`")
}

fn check(what: &str, name: &str, is_allowed: fn(char) -> bool, rule: &str) -> Result<(), Invalid> {
    let fits = (1..=NAME_CHARACTERS_MAX).contains(&name.chars().count());
    if fits && name.chars().all(is_allowed) && name.trim() == name && !name.starts_with('.') {
        return Ok(());
    }
    Err(Invalid(format!(
        "{} cannot name a {what}: use 1 to {NAME_CHARACTERS_MAX} characters {rule}, and do not start with a dot",
        quoted(name)
    )))
}

/// Stores a type as the text that its `Display` writes and its `FromStr` reads.
#[macro_export]
macro_rules! stored_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use stored_as_text;

/// The choice that `text` names, in any letter case.
pub(crate) fn choose<T: Copy>(what: &str, text: &str, choices: &[(&str, T)]) -> Result<T, Invalid> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| unknown(what, text, choices.iter().map(|(name, _)| name)))
}
