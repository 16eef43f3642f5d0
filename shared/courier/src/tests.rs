//! Every connection here goes to a listener of the test's own, on loopback.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use daybook_engine::notices::{Body, Letter, Retry, Setback};
use daybook_model::Destination;
use jiff::Timestamp;
use ureq::{
    config::Config,
    http::Uri,
    unversioned::{
        resolver::{ResolvedSocketAddrs, Resolver},
        transport::NextTimeout,
    },
};

use crate::{
    gate::{AT_ONCE_MAX, Gates},
    guard::{Guard, Networks},
    mail::{Mailer, Security},
    webhook::Webhooks,
};

const BODY: &str = "{}";

/// Gives every request the same answer, and counts connections.
fn listen(answer: &str) -> (SocketAddr, Arc<AtomicUsize>) {
    let (listener, connections) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let (address, counter) = (listener.local_addr().unwrap(), connections.clone());
    let answer = format!("HTTP/1.1 {answer}\r\ncontent-length: 0\r\n\r\n");
    thread::spawn(move || {
        for stream in listener.incoming() {
            counter.fetch_add(1, Relaxed);
            let mut reader = BufReader::new(stream.unwrap());
            reader.by_ref().lines().find(|line| line.as_ref().unwrap().is_empty());
            reader.read_exact(&mut [0; BODY.len()]).unwrap();
            reader.get_mut().write_all(answer.as_bytes()).unwrap();
        }
    });
    (address, connections)
}

/// Gives one address for every name, and counts lookups.
#[derive(Debug)]
struct Stub(SocketAddr, Arc<AtomicUsize>);

impl Resolver for Stub {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> Result<ResolvedSocketAddrs, ureq::Error> {
        self.1.fetch_add(1, Relaxed);
        let mut found = self.empty();
        found.push(self.0);
        Ok(found)
    }
}

/// Posts to a name that resolves to `address`. Also returns the number of lookups.
async fn post(networks: &str, address: SocketAddr) -> (Result<(), Setback>, usize) {
    let (lookups, url) = (Arc::new(AtomicUsize::new(0)), "http://receiver.test/hook");
    let guard = Guard { networks: networks.parse().unwrap(), resolver: Stub(address, lookups.clone()) };
    let letter = Letter {
        id: "msg_1".to_owned(),
        tenant: "acme".to_owned(),
        to: Destination::Webhook(url.to_owned()),
        body: Body::Code { email: String::new(), code: String::new() },
        secrets: Vec::new(),
    };
    let webhooks = Webhooks::new(guard, Duration::from_secs(60));
    (webhooks.post(url, &letter, BODY.to_owned(), Timestamp::UNIX_EPOCH).await, lookups.load(Relaxed))
}

#[tokio::test]
async fn a_name_that_leads_to_loopback_is_refused_unless_the_operator_allows_it() {
    let (address, connections) = listen("204 No Content");
    let mapped = SocketAddr::new(Ipv4Addr::LOCALHOST.to_ipv6_mapped().into(), address.port());
    for (networks, address, lookups) in [("public", address, 1), ("public", mapped, 1), ("none", address, 0)]
    {
        let (refusal, looked_up) = post(networks, address).await;
        assert!(refusal.unwrap_err().cause.contains("DAYBOOK_WEBHOOK_NETWORKS"));
        assert_eq!((connections.load(Relaxed), looked_up), (0, lookups));
    }
    // With one lookup, a name has no chance to change its mind.
    assert_eq!(post("127.0.0.1", address).await, (Ok(()), 1));
    assert_eq!(connections.load(Relaxed), 1);
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (target, reached) = listen("200 OK");
    for status in ["302 Found", "307 Temporary Redirect"] {
        let (address, _) = listen(&format!("{status}\r\nlocation: http://{target}/"));
        let (refusal, lookups) = post("127.0.0.1", address).await;
        assert!(refusal.unwrap_err().cause.contains("redirects are not followed"));
        assert_eq!((lookups, reached.load(Relaxed)), (1, 0));
    }
}

#[tokio::test]
async fn an_answer_says_when_to_try_again() {
    let after = |seconds| Retry::After(Duration::from_secs(seconds));
    for (answer, retry) in [
        ("429 Too Many Requests\r\nretry-after: 120", after(120)),
        ("503 Service Unavailable\r\nretry-after: Thu, 01 Jan 1970 01:00:00 GMT", after(3600)),
        ("500 Internal Server Error\r\nretry-after: soon", after(0)),
        ("410 Gone", Retry::Never),
    ] {
        assert_eq!(post("127.0.0.1", listen(answer).0).await.0.unwrap_err().retry, retry, "{answer}");
    }
}

/// This only sorts numbers, and connects to none of them.
#[test]
fn only_public_addresses_count_as_public_however_they_are_wrapped() {
    let allows = |networks: &str, address: &str| {
        networks.parse::<Networks>().unwrap().allow(address.parse::<IpAddr>().unwrap())
    };
    let private = "0.0.0.0 127.9.9.9 10.1.2.3 172.31.0.1 192.168.0.1 100.64.0.1 169.254.0.1 224.0.0.1 \
        255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff02::1 ::ffff:10.1.2.3 ::10.1.2.3 ::ffff:0:10.1.2.3 \
        64:ff9b::10.1.2.3 64:ff9b:1::1 2002:a01:203:: 2001::1";
    private.split(' ').for_each(|address| assert!(!allows("public", address), "{address}"));
    let public = "11.0.0.1 172.32.0.1 223.0.0.1 2a00::1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1";
    public.split(' ').for_each(|address| {
        assert!(allows("public", address) && !allows("10.0.0.0/8", address), "{address}")
    });
    assert!(allows("public, 10.0.0.0/8", "::ffff:10.1.2.3"));
    assert!("private".parse::<Networks>().is_err());
}

#[tokio::test]
async fn a_receiver_that_hangs_holds_only_its_own_places() {
    let gates = Arc::new(Gates::default());
    for _ in 0..AT_ONCE_MAX {
        let gates = gates.clone();
        tokio::spawn(async move { gates.pass("hangs", std::future::pending()).await });
    }
    tokio::task::yield_now().await;
    assert!(gates.pass("hangs", async { Ok(()) }).await.unwrap_err().cause.contains("yet to answer"));
    assert_eq!(gates.pass("answers", async { Ok(()) }).await, Ok(()));
}

#[test]
fn mail_is_encrypted_unless_its_server_is_local_or_the_operator_says_otherwise() {
    let server = |url: &str| {
        let setting = |name: &str| match name {
            "DAYBOOK_SMTP_URL" => Some(url.to_owned()),
            "DAYBOOK_MAIL_FROM" => Some("Shop Reports <reports@shop.test>".to_owned()),
            _ => None,
        };
        Mailer::new(setting).ok()?.map(|mailer| (mailer.security, mailer.port))
    };
    assert_eq!(server("smtp://mail.test"), Some((Security::StartTls, 587)));
    assert_eq!(server("smtps://mail.test"), Some((Security::Tls, 465)));
    assert_eq!(server("smtp://127.0.0.1:1025"), Some((Security::None, 1025)));
    assert_eq!(server("smtp+plain://mail.test"), Some((Security::None, 25)));
    assert_eq!((server("mail.test"), server("smtp://me:secret@mail.test")), (None, None));
}
