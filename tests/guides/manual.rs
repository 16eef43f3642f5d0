//! The examples in the manual, for tests to run.

use std::{fs, path::Path};

/// A file, by its path from the root of the checkout.
pub fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)).unwrap()
}

/// A page's blocks in one language, of which there is at least one.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let (text, opening) = (read(page), format!("```{language}\n"));
    assert!(text.contains(&opening), "{page} has no {language}");
    text.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}
