//! A connection string, and whom to trust at the other end. No error here repeats any of it.

use std::{net::IpAddr, sync::Arc};

use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde::Deserialize;
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};

use crate::database::Failure;

pub(super) struct Address {
    pub config: Config,
    pub tls: ClientConfig,
}

/// A secret as RDS keeps and rotates it.
#[derive(Deserialize)]
struct Parts {
    host: String,
    port: Option<u16>,
    username: String,
    password: String,
    dbname: String,
}

/// What the client library does not take from a URL.
#[derive(Default)]
struct Security {
    mode: Option<String>,
    authority_file: Option<String>,
}

/// TLS is required and verified, unless the string turns it off or the server is on this machine.
pub(super) fn parse(secret: &str, authority: Option<&str>) -> Result<Address, Failure> {
    let secret = secret.trim_start_matches('\u{feff}').trim();
    let parsed = if secret.starts_with('{') { from_json(secret) } else { from_url(secret) };
    let (mut config, security) = parsed.ok_or_else(|| {
        Failure(
            "it should be postgresql://USER:PASSWORD@HOST/DATABASE, with signs in the password \
             percent-encoded, or JSON with host, port, username, password and dbname"
                .to_owned(),
        )
    })?;
    let authority = match security.authority_file.filter(|file| file != "system") {
        Some(file) => {
            Some(std::fs::read(file).map_err(|error| Failure(format!("its sslrootcert: {error}")))?)
        }
        None => authority.map(|pem| pem.as_bytes().to_vec()),
    };
    config.ssl_mode(match security.mode.as_deref() {
        Some("disable") => SslMode::Disable,
        None | Some("allow" | "prefer") if authority.is_none() && is_local(&config) => SslMode::Disable,
        _ => SslMode::Require,
    });
    Ok(Address { config, tls: trusting(authority.as_deref())? })
}

fn from_json(secret: &str) -> Option<(Config, Security)> {
    let Parts { host, port, username, password, dbname } = serde_json::from_str(secret).ok()?;
    let mut config = Config::new();
    config.host(host).port(port.unwrap_or(5432)).user(username).password(password).dbname(dbname);
    Some((config, Security::default()))
}

fn from_url(secret: &str) -> Option<(Config, Security)> {
    secret.strip_prefix("postgres://").or(secret.strip_prefix("postgresql://"))?;
    let (base, parameters) = secret.split_once('?').unwrap_or((secret, ""));
    // A sign that was left unencoded would put part of the password in a name that errors show.
    if base.matches('@').count() > 1 || !base.contains('@') && parameters.contains('@') {
        return None;
    }
    let (mut security, mut kept) = (Security::default(), Vec::new());
    for parameter in parameters.split('&').filter(|parameter| !parameter.is_empty()) {
        let decoded = |value| Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        match parameter.split_once('=')? {
            ("sslmode", value) => security.mode = decoded(value),
            ("sslrootcert", value) => security.authority_file = decoded(value),
            _ => kept.push(parameter),
        }
    }
    Some((format!("{base}?{}", kept.join("&")).parse().ok()?, security))
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn trusting(authority: Option<&[u8]>) -> Result<ClientConfig, Failure> {
    let mut roots = RootCertStore::empty();
    match authority {
        Some(pem) => _ = roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten()),
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    if roots.is_empty() {
        return Err(Failure("the authority to trust holds no PEM certificate".to_owned()));
    }
    #[expect(deprecated, reason = "the post-quantum provider adds a large C library to every build")]
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder =
        builder.with_safe_default_protocol_versions().map_err(|error| Failure(error.to_string()))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_or_an_express_wish_goes_without_tls() {
        let json = r#"{"engine": "postgres", "host": "db.example", "username": "a", "password": "b", "dbname": "c"}"#;
        for (secret, mode) in [
            ("postgres://a:b@db.example/shop", SslMode::Require),
            ("postgres://a:b@db.example/shop?sslmode=prefer", SslMode::Require),
            ("postgres://a:b@localhost,db.example/shop", SslMode::Require),
            ("postgres://a:b@localhost/shop?hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://a:b@localhost/shop?sslmode=verify-full&connect_timeout=3", SslMode::Require),
            (json, SslMode::Require),
            ("postgres://a:b@db.example/shop?sslmode=disable", SslMode::Disable),
            ("postgresql://a:b@127.0.0.1:5433/shop\r\n", SslMode::Disable),
            ("postgresql:///shop?host=/var/run/postgresql", SslMode::Disable),
        ] {
            assert_eq!(parse(secret, None).unwrap().config.get_ssl_mode(), mode, "{secret}");
        }
    }

    #[test]
    fn a_malformed_secret_is_not_repeated() {
        for secret in [
            "hunter2",
            "postgres://a:x@hunter2@db/shop",
            "postgres://a:hunter2?x@db/shop",
            "{\"hunter2\": 1}",
        ] {
            assert!(!parse(secret, None).err().unwrap().0.contains("hunter2"));
        }
    }
}
