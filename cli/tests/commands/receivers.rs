//! A webhook receiver and a mail server, on loopback.

use std::{
    env,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener},
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    thread,
    time::Duration,
};

use axum::http::{HeaderMap, HeaderName};
use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

const PATIENCE: Duration = Duration::from_secs(120);

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

type Connection = BufReader<Box<dyn Stream>>;

/// A file of the authority that `tests/run` makes, or of its certificate for `localhost`.
pub fn certificate_file(name: &str) -> String {
    format!("{}/{name}", env::var("DAYBOOK_TEST_CERTIFICATES").expect("run this test through tests/run"))
}

/// Nothing, if the client refuses the certificate.
fn encrypted(plain: Connection) -> Option<Connection> {
    let certificate = CertificateDer::from_pem_file(certificate_file("localhost.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(certificate_file("localhost.key")).unwrap();
    #[expect(deprecated, reason = "it is the provider that the product uses")]
    let cryptography = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ServerConfig::builder_with_provider(cryptography).with_safe_default_protocol_versions().unwrap();
    let config = config.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap();
    let mut stream = StreamOwned::new(ServerConnection::new(Arc::new(config)).unwrap(), plain.into_inner());
    stream.conn.complete_io(&mut stream.sock).ok()?;
    Some(BufReader::new(Box::new(stream)))
}

pub struct Inbox<T> {
    pub address: SocketAddr,
    received: Receiver<T>,
}

impl<T: Send + 'static> Inbox<T> {
    fn open(mut serve: impl FnMut(Connection) -> Option<T> + Send + 'static) -> Self {
        let (listener, (sender, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let address = listener.local_addr().unwrap();
        thread::spawn(move || {
            listener
                .incoming()
                .filter_map(|stream| serve(BufReader::new(Box::new(stream.unwrap()))))
                .try_for_each(|served| sender.send(served))
                .ok()
        });
        Self { address, received }
    }

    pub fn next(&self) -> T {
        self.received.recv_timeout(PATIENCE).expect("nothing arrived")
    }
}

fn lines_until(connection: &mut Connection, end: &str) -> Vec<String> {
    connection.lines().map(Result::unwrap).take_while(|line| line != end).collect()
}

/// A request that has yet to be answered.
pub struct Hook {
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    connection: Connection,
}

impl Hook {
    pub fn answer(&mut self, status: u16) {
        write!(self.connection.get_mut(), "HTTP/1.1 {status} \r\ncontent-length: 0\r\n\r\n").unwrap();
    }
}

fn receive_hook(mut connection: Connection, status: Option<u16>) -> Hook {
    let head = lines_until(&mut connection, "");
    let fields = head[1..].iter().map(|line| line.split_once(": ").unwrap());
    let headers: HeaderMap =
        fields.map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())).collect();
    let mut body = vec![0; headers["content-length"].to_str().unwrap().parse().unwrap()];
    connection.read_exact(&mut body).unwrap();
    let mut hook = Hook { headers, body, connection };
    status.into_iter().for_each(|status| hook.answer(status));
    hook
}

/// Without a status it answers nothing by itself.
pub fn webhook(status: Option<u16>) -> Inbox<Hook> {
    Inbox::open(move |connection| Some(receive_hook(connection, status)))
}

pub fn https_webhook() -> Inbox<Hook> {
    Inbox::open(|connection| Some(receive_hook(encrypted(connection)?, Some(204))))
}

#[derive(Default)]
pub struct Mail {
    pub commands: Vec<String>,
    pub message: String,
}

fn receive_mail(mut connection: Connection) -> Option<Mail> {
    let (mut mail, mut reply) = (Mail::default(), "220 ready");
    loop {
        write!(connection.get_mut(), "{reply}\r\n").unwrap();
        match reply {
            "354 go on" => {
                mail.message = lines_until(&mut connection, ".").join("\r\n");
                reply = "250 queued";
                continue;
            }
            "220 encrypt" => connection = encrypted(connection)?,
            _ => {}
        }
        let Some(Ok(command)) = connection.by_ref().lines().next() else { return Some(mail) };
        reply = match &command[..4] {
            "EHLO" => "250-ready\r\n250-STARTTLS\r\n250 AUTH PLAIN",
            "STAR" => "220 encrypt",
            "AUTH" => "235 welcome",
            "RCPT" if command.contains("nobody@") => "550 no such mailbox",
            "DATA" => "354 go on",
            "QUIT" => "221 goodbye",
            _ => "250 fine",
        };
        mail.commands.push(command);
    }
}

pub fn mail_server() -> Inbox<Mail> {
    Inbox::open(receive_mail)
}

pub fn smtps_server() -> Inbox<Mail> {
    Inbox::open(|connection| receive_mail(encrypted(connection)?))
}
