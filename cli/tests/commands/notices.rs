//! Real webhooks and e-mails, received on loopback.

use mail_parser::MessageParser;
use serde_json::{Value, json};
use standardwebhooks::Webhook;

use crate::{
    desk::{DEFINITIONS, Desk, Ran, assert_has, each, pick},
    receivers::{Hook, Inbox, Mail, certificate_file, https_webhook, mail_server, smtps_server, webhook},
};

/// On a folder, and on a server.
fn desks(mail: &Inbox<Mail>) -> [Desk; 2] {
    let variables = [
        ("DAYBOOK_WEBHOOK_NETWORKS", "127.0.0.1"),
        ("DAYBOOK_PUBLIC_URL", "https://reports.test/"),
        ("DAYBOOK_SMTP_URL", &format!("smtp://{}", mail.address)),
        ("DAYBOOK_SMTP_USER", "user"),
        ("DAYBOOK_SMTP_PASSWORD", "a/b+c"),
        ("DAYBOOK_MAIL_FROM", "Reports <reports@shop.test>"),
    ];
    [Desk::on_a_folder().with_variables(&variables), Desk::on_a_folder().with_variables(&variables).served()]
}

/// Its payload, once the specification's own library has checked its signature.
fn verified(hook: &Hook, secret: &str) -> Value {
    Webhook::new(secret.trim()).unwrap().verify(&hook.body, &hook.headers).unwrap();
    serde_json::from_slice(&hook.body).unwrap()
}

/// Its subject and text, as a mail program would show them.
fn opened(mail: &Mail) -> (String, String) {
    let message = MessageParser::default().parse(&mail.message).unwrap();
    (message.subject().unwrap().to_owned(), message.body_text(0).unwrap().into_owned())
}

#[test]
fn a_published_report_arrives_by_signed_webhook_and_by_mail() {
    let (mail, books) = (mail_server(), webhook(Some(204)));
    for desk in desks(&mail) {
        let subscriptions = format!(
            "name = \"日报\"\n[subscriptions.owner]\nemail = \"li@shop.test\"\n\
             [subscriptions.books]\nwebhook = \"http://{}/hook?token=hush\"\n",
            books.address
        );
        desk.with_sales().write("daybook.toml", format!("{DEFINITIONS}{subscriptions}"));
        assert_has(&desk.out("apply daybook.toml"), &["+ subscription books", "+ subscription owner"]);
        desk.out("close --date 2025-06-11");

        let (hook, secret) = (books.next(), desk.out("subscription secret books"));
        let payload = verified(&hook, &secret);
        assert_eq!(
            pick(&payload, &["type", "id"]),
            json!(["report.published", hook.headers["webhook-id"].to_str().unwrap()])
        );
        assert_eq!(payload["data"]["figures"]["totals"], desk.json("show sales --date 2025-06-11")["totals"]);
        assert_eq!(payload["data"]["url"], "https://reports.test/api/reports/sales/2025-06-11?revision=1");

        let mail = mail.next();
        let envelope = ["AUTH PLAIN AHVzZXIAYS9iK2M=", "FROM:<reports@shop.test>", "TO:<li@shop.test>"];
        assert_has(&mail.commands.join("\n"), &envelope);
        let (subject, text) = opened(&mail);
        assert_eq!(subject, "acme: 日报 for 2025-06-11 is ready");
        assert_has(
            &text,
            &["实收: 130.50", "net: 125.50", "Asia/Shanghai", "Unvouched", "https://reports.test/"],
        );

        desk.write("daybook.toml", format!("{DEFINITIONS}{}", subscriptions.replace("hush", "hush2")));
        let commands = ["apply daybook.toml", "subscription list", "deliveries", "audit --tenant acme"];
        let shown = commands.map(|command| desk.json(command).to_string()).concat();
        assert!(
            shown.contains("webhook changed") && !shown.contains("hush") && !shown.contains("whsec_"),
            "{shown}"
        );

        let new_secret = desk.out("subscription secret books --rotate");
        assert_eq!(desk.json("subscription test books")["state"], "delivered");
        let sample = books.next();
        assert_eq!(verified(&sample, &new_secret)["type"], "subscription.test");
        verified(&sample, &secret);
    }
}

#[test]
fn over_tls_only_a_trusted_certificate_for_the_right_name_gets_anything() {
    let (plain, encrypted, books) = (mail_server(), smtps_server(), https_webhook());
    let [desk, _] = desks(&plain);
    desk.with_sales().out("subscription add owner --email li@shop.test");
    for (name, host) in [("books", "localhost"), ("misnamed", "127.0.0.1")] {
        desk.out(&format!("subscription add {name} --webhook https://{host}:{}", books.address.port()));
    }
    let test = |name: &str, authority: &str, url: &str| {
        let mut command = desk.command(&format!("subscription test {name}"));
        Ran::of(command.env("SSL_CERT_FILE", certificate_file(authority)).env("DAYBOOK_SMTP_URL", url))
    };
    for (scheme, server) in [("smtps", &encrypted), ("smtp+starttls", &plain)] {
        let url = |host: &str| format!("{scheme}://{host}:{}", server.address.port());
        test("owner", "stranger.pem", &url("localhost")).ended_with(1).saying(&["certificate"]);
        test("owner", "authority.pem", &url("127.0.0.1")).ended_with(1).saying(&["not valid for name"]);
        test("owner", "authority.pem", &url("localhost")).ended_with(0);
        let mail = server.next();
        let before_login = mail.commands.iter().take_while(|command| !command.starts_with("AUTH"));
        assert_eq!(
            before_login.filter(|command| *command == "STARTTLS").count(),
            usize::from(scheme != "smtps")
        );
        assert_has(&opened(&mail).0, &["acme"]);
    }
    test("books", "stranger.pem", "").ended_with(1).saying(&["certificate"]);
    test("misnamed", "authority.pem", "").ended_with(1).saying(&["not valid for name"]);
    test("books", "authority.pem", "").ended_with(0);
    assert_eq!(verified(&books.next(), &desk.out("subscription secret books"))["type"], "subscription.test");
}

#[test]
fn a_receiver_that_hangs_delays_no_other_and_is_listed_and_sent_to_again() {
    let [_, desk] = desks(&mail_server());
    let receivers = [("a", webhook(None)), ("b", webhook(Some(200))), ("c", webhook(Some(200)))];
    desk.with_sales();
    for (name, receiver) in &receivers {
        desk.out(&format!("subscription add {name} --webhook http://{}", receiver.address));
    }
    desk.out("close --date 2025-06-11");
    let [hanging, ..] = receivers.each_ref().map(|(_, receiver)| receiver.next());
    let id = hanging.headers["webhook-id"].to_str().unwrap();
    let listed = desk.json("deliveries");
    assert_eq!(pick(&listed[2], &["delivery", "subscription", "state"]), json!([id, "a", "pending"]));

    let [(_, first), ..] = receivers;
    let answered = std::thread::spawn(move || {
        let mut again = first.next();
        again.answer(200);
        again.headers
    });
    assert_eq!(desk.json(&format!("resend {id}"))["state"], "delivered");
    assert_eq!(answered.join().unwrap()["webhook-id"], id);
    assert_eq!(each(&desk.json("deliveries"), "state"), json!(["delivered", "delivered", "delivered"]));
}

#[test]
fn a_revision_by_mail_shows_what_moved() {
    let mail = mail_server();
    let [desk, _] = desks(&mail);
    desk.with_sales().out("close --date 2025-06-11");
    desk.out("subscription add owner --email li@shop.test --on revised --every-revision");
    desk.write("late.csv", "type,id,time,amount\nrefund,r2,2025-06-11,20.00\n").out("import late.csv");
    desk.out("rerun sales --date 2025-06-11 --reason refund --notify");
    let (subject, text) = opened(&mail.next());
    assert_eq!(subject, "acme: sales for 2025-06-11 was revised");
    assert_has(
        &text,
        &["Reason: refund", "net: 105.50 (was 125.50)", "orders: 3\r\n", "Revision 2, after revision 1"],
    );
}

#[test]
fn an_admin_needs_the_code_that_an_address_was_mailed() {
    let mail = mail_server();
    let [_, desk] = desks(&mail);
    let key = desk.with_sales().out("key create --role admin");
    let as_admin = |line: &str| Ran::of(desk.command(line).env("DAYBOOK_KEY", key.trim()));
    desk.write("mine.toml", "[subscriptions.owner]\nemail = \"li@shop.test\"");
    for line in ["apply mine.toml", "subscription add owner --email li@shop.test"] {
        as_admin(line).ended_with(1).saying(&["has not agreed", "subscription code"]);
    }
    as_admin("subscription code li@shop.test").ended_with(0);
    let (_, text) = opened(&mail.next());
    let code = &text.split_once("code: ").unwrap().1[..12];
    as_admin(&format!("subscription add owner --email li@shop.test --code {code}")).ended_with(0);
    as_admin("apply mine.toml").ended_with(0);
}

#[test]
fn a_test_that_does_not_arrive_says_why() {
    let (mail, receiver) = (mail_server(), webhook(Some(500)));
    let [desk, _] = desks(&mail);
    desk.with_sales().out(&format!("subscription add books --webhook http://{}", receiver.address));
    desk.out("subscription add owner --email nobody@shop.test");
    desk.refuses("subscription test books", &["answered 500"]);
    desk.refuses("subscription test owner", &["no such mailbox"]);
    desk.refuses("subscription test boks", &["did you mean `books`"]);
    let by_default = |line: &str| Ran::of(desk.command(line).env_clear()).ended_with(1);
    by_default("subscription test books").saying(&["may not reach", "DAYBOOK_WEBHOOK_NETWORKS"]);
    by_default("subscription test owner").saying(&["DAYBOOK_SMTP_URL"]);

    desk.out("subscription remove books");
    desk.refuses("subscription remove books", &["no subscription"]);
    assert_eq!(each(&desk.json("subscription list"), "subscription"), json!(["owner"]));
}
