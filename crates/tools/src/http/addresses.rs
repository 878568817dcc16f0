//! Which addresses are public, and the settings' lists of hosts.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;
use url::{Host, Url};

/// Special-purpose ranges, with multicast and the reserved block. 168.63.129.16 is Azure's service for its machines.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 \
                  192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 \
                  203.0.113.0/24 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    ranges.split_whitespace().map(|range| range.parse().expect("it is a range")).collect()
});

/// The IPv4 address behind a mapped or NAT64 one.
fn plain(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        other => other.to_canonical(),
    }
}

pub fn is_public(address: IpAddr) -> bool {
    !NOT_PUBLIC.iter().any(|range| range.contains(&plain(address)))
}

/// Names and addresses, each with or without a port, and CIDR ranges.
#[derive(Clone, Debug, Default)]
pub struct Hosts(Vec<(Place, Option<u16>)>);

#[derive(Clone, Debug)]
enum Place {
    Name(String),
    Range(IpNet),
}

impl Hosts {
    pub fn new(entries: &[String]) -> Result<Self, String> {
        let wrong = |text| format!("`{text}` is not a host, HOST:PORT or a range such as 10.0.0.0/8");
        let entries = entries.iter().map(|text| entry(text.trim()).ok_or_else(|| wrong(text)));
        entries.collect::<Result<_, _>>().map(Self)
    }

    pub fn all() -> Self {
        Self::new(&["0.0.0.0/0".into(), "::/0".into()]).expect("they are ranges")
    }

    /// Whether it has the URL's host, as that is written.
    pub(crate) fn names(&self, url: &Url) -> bool {
        match url.host() {
            Some(Host::Domain(host)) => {
                self.at_port(url).any(|place| matches!(place, Place::Name(name) if name == host.trim_end_matches('.')))
            }
            Some(Host::Ipv4(address)) => self.holds(url, address.into()),
            Some(Host::Ipv6(address)) => self.holds(url, address.into()),
            None => false,
        }
    }

    /// Whether it has an address that the URL's host stands for.
    pub(crate) fn holds(&self, url: &Url, address: IpAddr) -> bool {
        self.at_port(url).any(|place| matches!(place, Place::Range(range) if range.contains(&plain(address))))
    }

    fn at_port(&self, url: &Url) -> impl Iterator<Item = &Place> {
        let wanted = url.port_or_known_default();
        self.0.iter().filter(move |(_, port)| port.is_none() || *port == wanted).map(|(place, _)| place)
    }
}

fn entry(text: &str) -> Option<(Place, Option<u16>)> {
    let one = |address: IpAddr| Place::Range(plain(address).into());
    if let Some(place) = text.parse().map(Place::Range).ok().or_else(|| text.parse().map(one).ok()) {
        return Some((place, None));
    }
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, Some(port.parse().ok()?)),
        None => (text, None),
    };
    let place = match Host::parse(host).ok()? {
        Host::Domain(name) if name.contains('*') => return None,
        Host::Domain(name) => Place::Name(name.trim_end_matches('.').into()),
        Host::Ipv4(address) => one(address.into()),
        Host::Ipv6(address) => one(address.into()),
    };
    Some((place, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_are_public() {
        let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.169.254 172.31.255.255 192.168.0.1 198.19.0.1 \
                       224.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 \
                       2002:7f00:1:: 2001::1 fc00::1 fd00:ec2::254 fe80::1 fec0::1 ff02::1";
        let public = "1.1.1.1 100.128.0.1 172.32.0.1 223.255.255.255 ::ffff:1.1.1.1 64:ff9b::1.1.1.1 2606:4700::1";
        for (list, expected) in [(private, false), (public, true)] {
            for address in list.split_whitespace() {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }

    #[test]
    fn a_list_matches_whole_names_ports_and_ranges() {
        let hosts = Hosts::new(&["Wiki.test", "db.test:80", "10.1.0.0/16", "[::1]:81"].map(Into::into)).unwrap();
        let listed = "wiki.test.:9 db.test 10.1.2.3 0x0a010203 [::ffff:10.1.2.3] [::1]:81";
        let others = "a.wiki.test wiki.test.example wiki.test@other.test db.test:81 10.2.0.1 [::1]";
        for (list, expected) in [(listed, true), (others, false)] {
            for host in list.split_whitespace() {
                assert_eq!(hosts.names(&format!("http://{host}/").parse().unwrap()), expected, "{host}");
            }
        }
        for wrong in ["", "https://a.test", "*.a.test", "10.0.0.0/33", "a.test:99999"] {
            assert!(Hosts::new(&[wrong.into()]).is_err(), "{wrong}");
        }
    }
}
