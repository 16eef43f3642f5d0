//! Processes that are killed, and disks that fill, at exact moments: see `saboteur.c`.

use std::{
    assert_matches,
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    thread,
};

use crate::{
    desk::{Desk, Ran, Server, assert_has},
    shop::{DAY, MANY, gross_of, payments},
};

const FULL: [&str; 2] = ["is full", "free some space"];
/// No command here comes near this many writes and syncs.
const CALLS_MAX: usize = 5000;

static SABOTEUR: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (built, library) =
        (folder.join(format!("saboteur.{}", std::process::id())), folder.join("saboteur.so"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/commands/saboteur.c");
    Ran::of(Command::new("cc").args(["-shared", "-fPIC", source, "-ldl", "-o"]).arg(&built)).ended_with(0);
    fs::rename(built, &library).unwrap();
    library
});

impl Desk {
    fn sabotaged(&self, line: &str, how: &str, when: impl ToString) -> Command {
        let mut command = self.command(line);
        command.env("LD_PRELOAD", &*SABOTEUR).env(format!("SABOTEUR_{how}"), when.to_string());
        command
    }

    /// Runs the command on a new copy of the folder, with a fault at every `step`th write or sync,
    /// until it gets through. `then` is given each outcome, and the words that name that copy.
    fn sweep(&self, line: &str, how: &str, step: usize, then: impl Fn(Ran, &str)) {
        for (round, call) in (1..CALLS_MAX).step_by(step).enumerate() {
            self.copy(".daybook", &format!("{how}-{call}"));
            let place = format!("--data {how}-{call}");
            let ran = Ran::of(&mut self.sabotaged(&format!("{line} {place}"), how, call));
            let has_got_through = ran.status == Some(0);
            then(ran, &place);
            self.out(&format!("check {place}"));
            if has_got_through {
                return assert!(round >= 4, "`{line}` met only {round} faults");
            }
        }
        panic!("`{line}` never got through");
    }

    /// Ten payments, and a file that repeats five of them and adds many more.
    fn before_an_import() -> Self {
        let desk = Self::on_a_folder();
        desk.with_definitions().write("few.csv", payments(0..10)).out("import few.csv");
        desk.write("many.csv", payments(5..MANY));
        desk
    }

    /// Revision 1 has ten payments, and one more has come since.
    fn before_a_revision() -> Self {
        let desk = Self::before_an_import();
        assert_eq!(desk.closed_gross(""), 10);
        desk.write("late.csv", payments(10..11)).out("import late.csv");
        desk
    }

    fn assert_whole_or_absent_and_repeatable(&self, import: &Ran, place: &str) {
        let gross = self.gross(place);
        assert!(gross == MANY || gross == 10 && import.status != Some(0), "{place} has {gross}");
        if gross == 10 {
            self.out(&format!("import many.csv {place}"));
            assert_eq!(self.gross(place), MANY);
        }
    }

    fn assert_one_revision_or_the_other_and_repeatable(&self, place: &str) {
        let show = || self.json(&format!("show sales --date {DAY} {place}"));
        let figures = |report: serde_json::Value| (report["revision"].as_u64().unwrap(), gross_of(&report));
        assert!([(1, 10), (2, 11)].contains(&figures(show())), "{place}");
        self.out(&format!("close --date {DAY} {place}"));
        assert_eq!(figures(show()), (2, 11), "{place}");
    }
}

#[track_caller]
fn assert_killed_or_done(ran: &Ran) {
    assert_matches!(ran.status, None | Some(0), "{ran:?}");
}

#[track_caller]
fn assert_full_or_done(ran: &Ran) {
    if ran.status != Some(0) {
        assert_eq!(ran.status, Some(1), "{ran:?}");
        assert_has(&ran.err, &FULL);
    }
}

#[test]
fn an_import_that_is_killed_is_there_whole_or_not_at_all() {
    let desk = Desk::before_an_import();
    desk.sweep("import many.csv", "KILL_AT", 7, |ran, place| {
        assert_killed_or_done(&ran);
        desk.assert_whole_or_absent_and_repeatable(&ran, place);
    });
}

#[test]
fn a_close_that_is_killed_shows_nothing_partial_and_publishes_once() {
    let desk = Desk::before_a_revision();
    desk.sweep(&format!("close --date {DAY}"), "KILL_AT", 7, |ran, place| {
        assert_killed_or_done(&ran);
        desk.assert_one_revision_or_the_other_and_repeatable(place);
    });
}

#[test]
fn an_import_on_a_full_disk_says_so_loses_nothing_and_works_once_there_is_room() {
    let desk = Desk::before_an_import();
    desk.sweep("import many.csv", "FULL_AT", 9, |ran, place| {
        assert_full_or_done(&ran);
        desk.assert_whole_or_absent_and_repeatable(&ran, place);
    });
}

#[test]
fn a_close_on_a_full_disk_says_so_loses_nothing_and_works_once_there_is_room() {
    let desk = Desk::before_a_revision();
    desk.sweep(&format!("close --date {DAY}"), "FULL_AT", 7, |ran, place| {
        assert_full_or_done(&ran);
        desk.assert_one_revision_or_the_other_and_repeatable(place);
    });
}

#[test]
fn a_backup_that_is_killed_or_runs_out_of_room_is_whole_or_not_there() {
    let desk = Desk::before_an_import();
    desk.out("import many.csv");
    for (how, assert_outcome) in
        [("KILL_AT", assert_killed_or_done as fn(&Ran)), ("FULL_AT", assert_full_or_done)]
    {
        desk.sweep("backup copy", how, 13, |ran, _| {
            assert_outcome(&ran);
            if ran.status == Some(0) || desk.path("copy").exists() {
                assert_eq!(desk.gross("--data copy"), MANY);
                fs::remove_dir_all(desk.path("copy")).unwrap();
            }
        });
    }
}

/// Several tills send until the server is gone. Gives the ids sent, and those acknowledged.
fn load(server: &Server, round: usize) -> [BTreeSet<String>; 2] {
    let till = |till: usize| {
        let ids = (0..CALLS_MAX).map(|number| format!("{round}-{till}-{number}"));
        let mut sent = Vec::new();
        for id in ids {
            let answer = server.pay(&id);
            sent.push((id, answer.is_some()));
            match answer {
                Some((status, body)) => assert_eq!(status, 202, "{body}"),
                None => return sent,
            }
        }
        panic!("the server was never killed");
    };
    let sent =
        thread::scope(|scope| [0, 1, 2, 3].map(|at| scope.spawn(move || till(at))).map(|till| till.join()));
    let sent = sent.map(Result::unwrap).concat();
    let acknowledged = sent.iter().filter(|(_, is_acknowledged)| *is_acknowledged);
    [sent.iter().map(|(id, _)| id.clone()).collect(), acknowledged.map(|(id, _)| id.clone()).collect()]
}

#[test]
fn a_server_that_is_killed_under_load_counts_every_acknowledged_event_once() {
    let desk = Desk::on_a_folder();
    let key = desk.with_definitions().out("key create --role operator");
    let (mut all_sent, mut all_acknowledged) = (BTreeSet::new(), BTreeSet::new());
    for (round, call) in [211, 503, 809, 1201].into_iter().enumerate() {
        let server = desk.serve(desk.sabotaged("serve --listen 127.0.0.1:0", "KILL_AT", call), &key);
        let [sent, acknowledged] = load(&server, round);
        all_sent.extend(sent);
        all_acknowledged.extend(acknowledged);
        let counted = desk.ids("");
        assert!(counted.is_superset(&all_acknowledged) && counted.is_subset(&all_sent), "round {round}");
        desk.out("check");
    }
    let server = desk.serve(desk.command("serve --listen 127.0.0.1:0"), &key);
    for id in all_sent.difference(&all_acknowledged) {
        assert_eq!(server.pay(id).unwrap().0, 202);
    }
    assert!(!all_acknowledged.is_empty());
    assert_eq!((desk.closed_gross(""), desk.ids("")), (all_sent.len(), all_sent));
    desk.out("check");
}

#[test]
fn a_server_on_a_full_disk_refuses_events_and_goes_on_once_there_is_room() {
    let desk = Desk::on_a_folder();
    let key = desk.with_definitions().out("key create --role operator");
    let server = desk.serve(desk.sabotaged("serve --listen 127.0.0.1:0", "FULL_WHILE", "full"), &key);
    assert_eq!(server.pay("before").unwrap().0, 202);
    desk.write("full", "");
    let (status, problem) = server.pay("refused").unwrap();
    assert_eq!(status, 503);
    assert_has(&problem, &FULL);
    fs::remove_file(desk.path("full")).unwrap();
    assert_eq!(server.pay("after").unwrap().0, 202);
    assert_eq!(Vec::from_iter(desk.ids("")), ["after", "before"]);
    assert_eq!(desk.closed_gross(""), 2);
    desk.out("check");
}
