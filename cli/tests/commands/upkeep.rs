//! Checking, mending, backing up and restoring, also while other processes work.

use std::{fs, path::PathBuf, thread};

use serde_json::{Value, json};

use crate::{
    desk::{Desk, assert_has, pick},
    shop::{DAY, MANY, gross_of, payments},
};

in_both_places!(a_damaged_segment_is_named_gives_no_figure_and_is_mended_from_a_backup);

impl Desk {
    fn store(&self) -> &str {
        if self.server.is_some() { "served" } else { ".daybook" }
    }

    /// The key and the path of the one segment that the day's report read.
    fn segment(&self) -> (String, PathBuf) {
        let manifest = self.json(&format!("manifest sales --date {DAY}"));
        let key = manifest["inputs"][0]["key"].as_str().unwrap();
        (key.to_owned(), self.path(self.store()).join("objects").join(key))
    }
}

fn a_damaged_segment_is_named_gives_no_figure_and_is_mended_from_a_backup(desk: &Desk) {
    desk.with_definitions().write("many.csv", payments(0..MANY)).out("import many.csv");
    assert_eq!(desk.closed_gross(""), MANY);
    assert_has(&desk.out("check"), &["Checked 1 tenant", "all is sound"]);
    desk.out(&format!("backup copy --data {}", desk.store()));
    let (key, path) = desk.segment();
    let whole = fs::read(&path).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 100] ^= 4;

    for bytes in [Some(&flipped[..]), Some(&whole[..whole.len() / 2]), None] {
        bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        desk.refuses(&format!("query --metric gross --date {DAY}"), &[&key]);
        desk.refuses(&format!("verify sales --date {DAY}"), &[&key]);
        assert_eq!(gross_of(&desk.json(&format!("show sales --date {DAY}"))), MANY);
        let check = desk.run("check").ended_with(1).saying(&["1 fault"]);
        assert_has(&check.out, &["acme: ", &key, &format!("events of {DAY} ({MANY})"), "--mend --from"]);
    }
    let check: Value = serde_json::from_str(&desk.run("check --json").ended_with(1).out).unwrap();
    assert_eq!(
        pick(&check["findings"][0], &["tenant", "key", "remedy"]),
        json!(["acme", key, "copy_object"])
    );
    let damaged_copy = desk.run(&format!("backup damaged --data {}", desk.store()));
    assert_has(&damaged_copy.ended_with(1).saying(&["the copy is kept"]).out, &[&key]);

    desk.write("late.csv", "type,id,time,amount\npayment,late,2025-06-12,5\n").out("import late.csv");
    let mend = format!("check --mend --data {}", desk.store());
    desk.refuses(&format!("{mend} --from damaged"), &["1 fault"]);
    assert_has(&desk.out(&format!("{mend} --from copy")), &["Mended", &key, "all is sound"]);
    desk.out(&format!("verify sales --date {DAY}"));
    assert_eq!(gross_of(&desk.json(&format!("query --metric gross --date {DAY} --to 2025-06-12"))), MANY + 5);
}

#[test]
fn a_damaged_database_is_never_called_sound() {
    const PAGE_BYTES: usize = 4096;
    let desk = Desk::on_a_folder();
    desk.with_sales().out("backup copy");
    let whole = fs::read(desk.path("copy/daybook.sqlite")).unwrap();
    for page in 0..whole.len() / PAGE_BYTES {
        let mut bytes = whole.clone();
        bytes[page * PAGE_BYTES..][..PAGE_BYTES].fill(0xee);
        let check = desk.write("copy/daybook.sqlite", bytes).run("check --data copy").ended_with(1);
        assert_has(&(check.out + &check.err), &["damaged", "backup"]);
    }
}

#[test]
fn a_backup_replaces_nothing_and_needs_a_store() {
    let desk = Desk::on_a_folder();
    desk.refuses("backup copy", &[".daybook", "there is none"]);
    desk.refuses("check", &[".daybook", "there is none"]);
    assert!(!desk.path("copy").exists() && !desk.path(".daybook").exists());
    desk.with_sales().out("backup copy");
    for taken in ["copy", "sales.csv", ".daybook"] {
        desk.refuses(&format!("backup {taken}"), &["exists", "replaces nothing"]);
    }
    desk.refuses("check --mend --from nowhere", &["nowhere", "there is none"]);
    Desk::over_url().run("backup copy").ended_with(2).saying(&["works on a folder"]);
}

/// Each file overlaps the next by half, and all the work goes on at once.
#[test]
fn processes_share_a_folder_and_every_backup_taken_meanwhile_can_be_restored() {
    const FILES: usize = 4;
    const ALL: usize = (FILES + 1) * MANY / 2;
    let desk = Desk::on_a_folder();
    let key = desk.with_definitions().out("key create --role operator");
    let servers = [(); 2].map(|()| desk.serve(desk.command("serve --listen 127.0.0.1:0"), &key));
    for file in 0..FILES {
        desk.write(&format!("{file}.csv"), payments(file * MANY / 2..file * MANY / 2 + MANY));
    }
    let import = |file: usize, place: &str| desk.out(&format!("import {file}.csv --tenant acme {place}"));
    let backups = thread::scope(|scope| {
        let mut work: Vec<_> = (0..FILES).map(|file| scope.spawn(move || _ = import(file, ""))).collect();
        for server in &servers {
            work.push(scope.spawn(|| {
                (0..20).for_each(|id| assert_eq!(server.pay(&format!("web{id}")).unwrap().0, 202))
            }));
        }
        work.push(scope.spawn(|| assert!([(); 3].map(|()| desk.closed_gross("")).is_sorted())));
        work.push(scope.spawn(|| {
            desk.out("tenant create passing --timezone UTC");
            desk.out("import 0.csv --tenant passing");
            desk.out("tenant delete passing --yes");
            desk.out("tick");
        }));
        let mut backups = Vec::new();
        while backups.is_empty() || backups.len() < 4 && !work.iter().all(|work| work.is_finished()) {
            let (name, before) = (format!("backup-{}", backups.len()), desk.gross(""));
            desk.out(&format!("backup {name}"));
            backups.push((name, before..=desk.gross("")));
            desk.out("check");
        }
        backups
    });
    assert_eq!((desk.closed_gross(""), desk.ids("").len()), (ALL + 20, ALL + 20));
    desk.out("check");
    drop(servers);

    for (name, live) in &backups {
        assert!(live.contains(&desk.gross(&format!("--data {name}"))), "{name} is of no moment in {live:?}");
    }
    fs::remove_dir_all(desk.path(".daybook")).unwrap();
    desk.out(&format!("backup .daybook --data {}", backups[backups.len() / 2].0));
    desk.out("tick");
    let server = desk.serve(desk.command("serve --listen 127.0.0.1:0"), &key);
    (0..20).for_each(|id| assert_eq!(server.pay(&format!("web{id}")).unwrap().0, 202));
    (0..FILES).for_each(|file| _ = import(file, ""));
    assert_eq!(desk.closed_gross(""), ALL + 20);
    desk.out("check");
}

/// The engine's tests go through all that a fixture holds.
#[test]
fn the_first_releases_store_opens() {
    let desk = Desk::on_a_folder();
    desk.copy(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/format-1"), ".daybook");
    desk.out("check");
    let day = "sales --date 2026-06-11 --tenant acme --now 2026-06-13T12:00+08:00";
    desk.out(&format!("verify {day} --revision 1"));
    assert_eq!(gross_of(&desk.json(&format!("show {day} --revision 1"))), 123);
    desk.out(&format!("close {day}"));
    desk.out(&format!("verify {day}"));
    desk.out("check");
}

#[test]
fn a_store_from_a_newer_release_is_refused_and_left_as_it_is() {
    /// The last byte of `user_version`, in the header of a SQLite file.
    const FORMAT_PLACE: usize = 63;
    let desk = Desk::on_a_folder();
    desk.with_sales().out("backup newer");
    let mut bytes = fs::read(desk.path("newer/daybook.sqlite")).unwrap();
    bytes[FORMAT_PLACE] += 1;
    desk.write("newer/daybook.sqlite", &bytes);
    for command in
        ["import sales.csv", "apply", "tick", "check --mend", "backup copy", "serve --listen 127.0.0.1:0"]
    {
        desk.refuses(&format!("{command} --data newer"), &["newer release of Daybook", "upgrade"]);
    }
    assert!(fs::read(desk.path("newer/daybook.sqlite")).unwrap() == bytes);
}
