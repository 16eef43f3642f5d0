use daybook_model::{Catalogue, Channel, Destination, News};

#[test]
fn a_subscription_hears_everything_unless_it_says_otherwise() {
    let text = "[subscriptions]\nall = { email = ' li@shop.test' }\n\
        some = { webhook = 'https://Books.test:8443/a?token=b', on = 'Late', every_revision = true }";
    let subscriptions = Catalogue::parse(text).unwrap().subscriptions;
    let (all, some) = (&subscriptions["all"], &subscriptions["some"]);
    assert_eq!(News::ALL.map(|news| all.wants(news, "sales")), [true; 4]);
    assert_eq!(News::ALL.map(|news| some.wants(news, "sales")), [false, false, true, false]);
    assert_eq!(format!("{} {:?}", all.to, some.to), "li@shop.test https://books.test:8443/…");
}

#[test]
fn a_mistake_in_a_subscription_is_shown_at_its_line() {
    for (settings, words) in [
        ("on = 'late'", "line 1: `a` needs exactly one of"),
        ("email = 'a@b.test'\nwebhook = 'https://b.test'", "line 1: `a` needs exactly one of"),
        ("email = 'a@b.test'\non = ['publish']", "line 3: unknown news `publish`; did you mean `published`?"),
        ("email = 'a@b.test'\nreports = ['sales']", "line 3: subscriptions.a: unknown report `sales`"),
    ] {
        let error = Catalogue::parse(&format!("[subscriptions.a]\n{settings}")).unwrap_err().0;
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_destination_is_one_plain_address() {
    for (channel, texts) in [
        (
            Channel::Email,
            &["", "a", "a@b, c@d", "a@b\r\nBcc: c@d", "A <a@b>", "a%b@c", "a@b@c", "a..b@c"][..],
        ),
        (
            Channel::Webhook,
            &["books.test", "ftp://a.test", "https://", "https://me@a.test", "https://a.test:99999"],
        ),
        (Channel::Sns, &["topic", "arn:aws:sqs:eu-west-1:1:a", "arn:aws:sns:eu-west-1:1:a.fifo"]),
    ] {
        texts.iter().for_each(|text| assert!(Destination::parse(channel, text).is_err(), "{text}"));
    }
}
