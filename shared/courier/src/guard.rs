//! Which addresses a webhook may reach.
//!
//! The guard is the HTTP client's resolver. So a name is looked up once, and the connection goes to
//! an address that was checked, however the name or number was spelt.

use std::{
    io,
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
    sync::LazyLock,
};

use daybook_model::{Invalid, quoted};
use ipnet::IpNet;
use ureq::{
    config::Config,
    http::Uri,
    unversioned::{
        resolver::{ResolvedSocketAddrs, Resolver},
        transport::NextTimeout,
    },
};

pub(crate) const SETTING: &str = "DAYBOOK_WEBHOOK_NETWORKS";

/// From IANA's registries of special addresses. Of IPv6 only 2000::/3 is public, less the ranges
/// that tunnel to IPv4.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
        192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
        ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    ranges.split(' ').map(|range| range.parse().expect("these are ranges")).collect()
});

#[derive(Debug, Default)]
pub(crate) struct Networks {
    public: bool,
    listed: Vec<IpNet>,
}

impl FromStr for Networks {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut networks = Self::default();
        for word in text.split([',', ' ']).filter(|word| !["", "none"].contains(word)) {
            match word.parse().or_else(|_| word.parse::<IpAddr>().map(IpNet::from)) {
                Ok(network) => networks.listed.push(network),
                Err(_) if word == "public" => networks.public = true,
                Err(_) => {
                    let choices = "`public`, `none`, addresses, and ranges such as 10.0.0.0/8";
                    return Err(Invalid(format!("{SETTING} takes {choices}, and not {}", quoted(word))));
                }
            }
        }
        Ok(networks)
    }
}

impl Networks {
    pub(crate) fn allow(&self, address: IpAddr) -> bool {
        let address = final_address(address);
        let is_in = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address));
        is_in(&self.listed) || (self.public && !is_in(&NOT_PUBLIC))
    }
}

/// An IPv4-mapped or NAT64 address leads to the IPv4 address in its last bits.
fn final_address(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(address.to_bits() as u32).into()
        }
        _ => address.to_canonical(),
    }
}

#[derive(Debug)]
pub(crate) struct Guard<R> {
    pub(crate) networks: Networks,
    pub(crate) resolver: R,
}

impl<R: Resolver> Resolver for Guard<R> {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let mut allowed = self.empty();
        // Where nothing is allowed, not even a name goes out.
        if self.networks.public || !self.networks.listed.is_empty() {
            let found = self.resolver.resolve(uri, config, timeout)?;
            found
                .iter()
                .filter(|found| self.networks.allow(found.ip()))
                .for_each(|found| allowed.push(*found));
        }
        if allowed.is_empty() {
            let cause = format!("webhooks may not reach that address; an operator can allow it in {SETTING}");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause).into());
        }
        Ok(allowed)
    }
}
