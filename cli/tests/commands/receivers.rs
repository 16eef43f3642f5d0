//! A webhook receiver and a mail server, on loopback.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use axum::http::{HeaderMap, HeaderName};

const PATIENCE: Duration = Duration::from_secs(120);

type Connection = BufReader<TcpStream>;

pub struct Inbox<T> {
    pub address: SocketAddr,
    received: Receiver<T>,
}

impl<T: Send + 'static> Inbox<T> {
    fn open(mut serve: impl FnMut(Connection) -> T + Send + 'static) -> Self {
        let (listener, (sender, received)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let address = listener.local_addr().unwrap();
        thread::spawn(move || {
            listener
                .incoming()
                .try_for_each(|stream| sender.send(serve(BufReader::new(stream.unwrap()))))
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

/// Without a status it answers nothing by itself.
pub fn webhook(status: Option<u16>) -> Inbox<Hook> {
    Inbox::open(move |mut connection| {
        let head = lines_until(&mut connection, "");
        let fields = head[1..].iter().map(|line| line.split_once(": ").unwrap());
        let headers: HeaderMap = fields
            .map(|(name, value)| (name.parse::<HeaderName>().unwrap(), value.parse().unwrap()))
            .collect();
        let mut body = vec![0; headers["content-length"].to_str().unwrap().parse().unwrap()];
        connection.read_exact(&mut body).unwrap();
        let mut hook = Hook { headers, body, connection };
        status.into_iter().for_each(|status| hook.answer(status));
        hook
    })
}

#[derive(Default)]
pub struct Mail {
    pub commands: Vec<String>,
    pub message: String,
}

pub fn mail_server() -> Inbox<Mail> {
    Inbox::open(|mut connection| {
        let (mut mail, mut reply) = (Mail::default(), "220 ready");
        loop {
            write!(connection.get_mut(), "{reply}\r\n").unwrap();
            if reply.starts_with("354") {
                mail.message = lines_until(&mut connection, ".").join("\r\n");
                reply = "250 queued";
                continue;
            }
            let Some(Ok(command)) = connection.by_ref().lines().next() else { return mail };
            reply = match &command[..4] {
                "EHLO" => "250-ready\r\n250 AUTH PLAIN",
                "AUTH" => "235 welcome",
                "RCPT" if command.contains("nobody@") => "550 no such mailbox",
                "DATA" => "354 go on",
                "QUIT" => "221 goodbye",
                _ => "250 fine",
            };
            mail.commands.push(command);
        }
    })
}
