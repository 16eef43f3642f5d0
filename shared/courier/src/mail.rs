//! Handing a notice to the operator's mail server.

use std::net::IpAddr;

use daybook_engine::notices::Setback;
use daybook_model::{Channel, Destination, Invalid};
use jiff::Timestamp;
use mail_send::{
    Error, SmtpClient, SmtpClientBuilder,
    mail_builder::{MessageBuilder, headers::raw::Raw},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};
use ureq::http::Uri;

use crate::{PATIENCE, prose::Prose};

pub(crate) const NOT_SET_UP: &str = "no mail server is set up; an operator can name one in DAYBOOK_SMTP_URL";
/// The mailbox is refused. Other refusals, such as of the sender, are the operator's to mend.
const NO_SUCH_MAILBOX: [u16; 3] = [550, 551, 553];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Security {
    Tls,
    StartTls,
    None,
}

pub(crate) struct Mailer {
    host: String,
    pub(crate) port: u16,
    pub(crate) security: Security,
    login: Option<(String, String)>,
    sender_name: String,
    sender: String,
}

fn server(url: &str) -> Option<(String, u16, Security)> {
    let uri: Uri = url.parse().ok().filter(|_| !url.contains('@'))?;
    let host = uri.host()?;
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let (security, port) = match uri.scheme_str()? {
        "smtps" => (Security::Tls, 465),
        "smtp" if is_local => (Security::None, 25),
        "smtp" | "smtp+starttls" => (Security::StartTls, 587),
        "smtp+plain" => (Security::None, 25),
        _ => return None,
    };
    Some((host.to_owned(), uri.port_u16().unwrap_or(port), security))
}

/// An address, or a name and an address in angle brackets.
fn sender(text: &str) -> Option<(String, String)> {
    let (name, address) =
        text.strip_suffix('>').and_then(|text| text.rsplit_once('<')).unwrap_or(("Daybook", text));
    let address = Destination::parse(Channel::Email, address).ok()?;
    Some((name.trim().trim_matches('"').to_owned(), address.to_string()))
}

impl Mailer {
    pub(crate) fn new(setting: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, Invalid> {
        let Some(url) = setting("DAYBOOK_SMTP_URL") else { return Ok(None) };
        let invalid = |problem: &str| Invalid(problem.to_owned());
        let (host, port, security) = server(&url).ok_or_else(|| {
            invalid("DAYBOOK_SMTP_URL must be like smtp://HOST:587 or smtps://HOST; a login goes in DAYBOOK_SMTP_USER")
        })?;
        let (sender_name, sender) = (setting("DAYBOOK_MAIL_FROM").as_deref().and_then(sender))
            .ok_or_else(|| invalid("DAYBOOK_SMTP_URL needs the sender's address in DAYBOOK_MAIL_FROM"))?;
        let (user, password) = (setting("DAYBOOK_SMTP_USER"), setting("DAYBOOK_SMTP_PASSWORD"));
        if user.is_some() != password.is_some() {
            return Err(invalid("DAYBOOK_SMTP_USER and DAYBOOK_SMTP_PASSWORD go together"));
        }
        Ok(Some(Self { host, port, security, login: user.zip(password), sender_name, sender }))
    }

    pub(crate) async fn send(&self, to: &str, id: &str, prose: Prose, now: Timestamp) -> Result<(), Setback> {
        let domain = self.sender.rsplit('@').next().unwrap_or_default();
        let message = MessageBuilder::new()
            .from((self.sender_name.as_str(), self.sender.as_str()))
            .to(to)
            .message_id(format!("{id}@{domain}"))
            .date(now.as_second())
            .header("Auto-Submitted", Raw::new("auto-generated"))
            .subject(prose.subject)
            .text_body(prose.text);
        // The mail client takes the process's provider. Another may have been set already.
        crate::cryptography().install_default().ok();
        let mut client = SmtpClientBuilder::new(self.host.clone(), self.port).map_err(Setback::passing)?;
        (client.tls_implicit, client.timeout) = (self.security == Security::Tls, PATIENCE);
        (client.credentials, client.local_host) = (self.login.clone().map(Into::into), domain.to_owned());
        let conversation = async {
            match self.security {
                Security::None => hand_over(client.connect_plain().await?, message).await,
                _ => hand_over(client.connect().await?, message).await,
            }
        };
        timeout(PATIENCE * 3, conversation).await.unwrap_or(Err(Error::Timeout)).map_err(explain)
    }
}

async fn hand_over(
    mut client: SmtpClient<impl AsyncRead + AsyncWrite + Unpin>,
    message: MessageBuilder<'_>,
) -> Result<(), Error> {
    client.send(message).await?;
    // The mail has been taken, whatever becomes of the farewell.
    client.quit().await.or(Ok(()))
}

fn explain(error: Error) -> Setback {
    let cause = format!("the mail server: {error}");
    match error {
        Error::UnexpectedReply(reply) if NO_SUCH_MAILBOX.contains(&reply.code) => Setback::lasting(cause),
        _ => Setback::passing(cause),
    }
}
