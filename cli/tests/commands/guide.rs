//! The commands of docs/getting-started.md print what that page says they do.

use std::{fs, path::Path};

use crate::desk::Desk;

#[test]
fn getting_started_is_true() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let desk = Desk::on_a_folder();
    fs::create_dir(desk.path("examples")).unwrap();
    for name in ["daybook.toml", "sales.csv", "late-refund.csv"].map(|name| format!("examples/{name}")) {
        desk.write(&name, fs::read(root.join(&name)).unwrap());
    }
    let page = fs::read_to_string(root.join("docs/getting-started.md")).unwrap();
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let steps: Vec<_> = blocks.flat_map(|block| block.split("$ daybook ").skip(1)).collect();
    assert!(steps.len() > 5);
    for (line, told) in steps.into_iter().map(|step| step.split_once('\n').unwrap()) {
        let printed = desk.out(line);
        // An ellipsis stands for whatever is left.
        let is_true = told.split_once('…').map_or(printed == told, |(start, _)| printed.starts_with(start));
        assert!(is_true, "daybook {line} printed:\n{printed}");
    }
}
