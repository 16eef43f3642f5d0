//! How the command behaves in a shell.

use std::process::Stdio;

use crate::desk::{Desk, Ran, assert_has};

#[test]
fn wrong_usage_exits_with_2_and_prints_no_result() {
    let desk = Desk::on_a_folder();
    for (line, word) in [
        ("", "Usage"),
        ("shwo", "show"),
        ("show sales", "--date"),
        ("runs --now tomorrow", "--now"),
        ("import a.csv --append --replace", "--replace"),
        ("void --type payment --id p1", "--reason"),
        ("query --metric m --date 2025-06-11 --where web", "FIELD=VALUE"),
        ("runs --data here --url http://127.0.0.1:1", "--data or --url"),
        ("runs --url http://127.0.0.1:1", "DAYBOOK_KEY"),
        ("runs --url 127.0.0.1:1", "https://"),
        ("runs --url http://127.0.0.1:1 --now 2025-06-11T00:00:00Z", "folder only"),
    ] {
        assert_eq!(desk.run(line).ended_with(2).saying(&[word]).out, "");
    }
}

#[test]
fn reading_a_folder_that_does_not_exist_leaves_nothing_behind() {
    let desk = Desk::on_a_folder();
    desk.refuses("show sales --date 2025-06-11", &["no tenant", "daybook apply"]);
    assert_eq!(desk.out("runs --json"), "[]\n");
    assert!(!desk.path(".daybook").exists());
}

#[test]
fn the_command_line_wins_over_the_environment() {
    let desk = Desk::on_a_folder();
    Ran::of(desk.command("tenant create a --timezone UTC").env("DAYBOOK_DATA", "first")).ended_with(0);
    Ran::of(desk.command("tenant create b --timezone UTC --data second").env("DAYBOOK_DATA", "first"))
        .ended_with(0);
    assert_eq!(desk.json("tenant list --data first").as_array().unwrap().len(), 1);
    assert_eq!(desk.json("tenant list --data second")[0]["tenant"], "b");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ran = Ran::of(Desk::on_a_folder().command("completions bash").stdout(Stdio::from(writer)));
    assert_eq!(ran.ended_with(0).err, "");
}

#[test]
fn users_text_never_reaches_the_terminal_as_control_characters() {
    let desk = Desk::on_a_folder();
    let event = r#"{"type": "payment", "id": "x", "time": "2025-05-01", "amount": 1, "channel": "\u001b[2J\u009b\nfake"}"#;
    desk.with_sales().write("odd.jsonl", event).out("import odd.jsonl");
    desk.out("close --date 2025-05-01");
    for command in ["show sales", "show sales --json", "events sales", "query --metric gross --by channel"] {
        assert_has(&desk.out(&format!("{command} --date 2025-05-01")), &[r"\u001b[2J\u009b\nfake"]);
    }
}

#[test]
fn a_server_that_is_gone_is_named() {
    let mut desk = Desk::over_url();
    let server = desk.server.as_mut().unwrap();
    server.process.kill().unwrap();
    server.process.wait().unwrap();
    desk.refuses("runs", &["cannot reach 127.0.0.1:"]);
}

#[cfg(unix)]
#[test]
fn the_server_stops_cleanly_when_asked() {
    let mut desk = Desk::over_url();
    let process = &mut desk.server.as_mut().unwrap().process;
    std::process::Command::new("sh").args(["-c", &format!("kill {}", process.id())]).status().unwrap();
    assert!(process.wait().unwrap().success());
}
