//! Ports as people type them: `22`, `80,443`, `53/udp`, `tcp/22`, `ssh`, `ping` or `all`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::Protocol::{self, Tcp, Udp};
use crate::ports::Ports;
use crate::text::{may_be_key, nearest};
use crate::{Invalid, PortRange, Service};

/// Fixed, and not read from /etc/services, so that a command means the same on every machine.
const NAMES: [(&str, u16, Protocol); 28] = [
    ("ssh", 22, Tcp),
    ("sftp", 22, Tcp),
    ("smtp", 25, Tcp),
    ("dns", 53, Udp),
    ("http", 80, Tcp),
    ("ntp", 123, Udp),
    ("imap", 143, Tcp),
    ("snmp", 161, Udp),
    ("ldap", 389, Tcp),
    ("https", 443, Tcp),
    ("smb", 445, Tcp),
    ("syslog", 514, Udp),
    ("ldaps", 636, Tcp),
    ("rsync", 873, Tcp),
    ("imaps", 993, Tcp),
    ("mssql", 1433, Tcp),
    ("mqtt", 1883, Tcp),
    ("nfs", 2049, Tcp),
    ("mysql", 3306, Tcp),
    ("mariadb", 3306, Tcp),
    ("rdp", 3389, Tcp),
    ("postgres", 5432, Tcp),
    ("postgresql", 5432, Tcp),
    ("amqp", 5672, Tcp),
    ("vnc", 5900, Tcp),
    ("redis", 6379, Tcp),
    ("memcached", 11211, Tcp),
    ("mongodb", 27017, Tcp),
];
const FORMS: &str = "write 22, 80,443, 8000-8009, 53/udp, ping, all, or a service such as ssh";

/// Ports of one protocol.
#[derive(Clone, Debug)]
pub struct TypedService {
    pub ports: Ports,
    /// The protocol that was written out.
    stated: Option<Protocol>,
    /// That of each part by default: the usual one for a name, and TCP for a number.
    usual: BTreeSet<Protocol>,
}

impl TypedService {
    /// `udp` is the option `--udp`.
    pub fn protocol(&self, udp: bool) -> Result<Protocol, Invalid> {
        match (self.stated, udp) {
            (Some(stated), true) if stated != Udp => {
                Err(Invalid(format!("the port says {stated}, and --udp says udp")))
            }
            (Some(stated), _) => Ok(stated),
            (None, true) => Ok(Udp),
            (None, false) if self.usual.len() > 1 => Err(mixed()),
            (None, false) => Ok(self.usual.first().copied().unwrap_or_default()),
        }
    }

    /// As a filter, it takes both protocols unless one was written out.
    pub fn has_protocol(&self, protocol: Protocol) -> bool {
        self.stated.is_none_or(|stated| stated == protocol)
    }

    /// As a filter: whether these carry any of its ports. `all` asks for every one.
    pub fn admits(&self, carried: &[Service]) -> bool {
        if self.stated == Some(Protocol::All) {
            return Service::ALL.without(carried.iter().copied()).is_empty();
        }
        [Tcp, Udp, Protocol::Ping].into_iter().filter(|it| self.has_protocol(*it)).any(|protocol| {
            let mut wanted = self.ports.list.iter().flat_map(|it| Service::new(protocol, *it));
            wanted.any(|wanted| carried.iter().any(|it| it.overlap(wanted).is_some()))
        })
    }

    /// One for each Link.
    pub fn services(&self, udp: bool) -> Result<Vec<Service>, Invalid> {
        let protocol = self.protocol(udp)?;
        self.ports.list.iter().map(|port| Service::new(protocol, *port)).collect()
    }

    /// For a command that takes one Link.
    pub fn only(&self, udp: bool) -> Result<Service, Invalid> {
        only_one(&self.services(udp)?)
    }

    fn read(text: &str) -> Result<Self, Invalid> {
        let is_portless =
            |text: &str| text.trim().parse().ok().filter(|it: &Protocol| !it.has_ports());
        if let stated @ Some(_) = is_portless(text) {
            let ports = Ports { list: vec![PortRange::NONE], is_single: true };
            return Ok(Self { ports, stated, usual: BTreeSet::new() });
        }
        if text.split(',').any(|part| is_portless(part).is_some()) {
            return Err(mixed());
        }
        let parts = Vec::from_iter(text.split(',').map(|part| without_protocol(part.trim())));
        let stated = parts.iter().find_map(|(protocol, _)| *protocol);
        // `udp/22,53` is how smm prints two UDP ports, but `22,53/udp` may mean one of each.
        let leads = stated.is_some_and(|protocol| text.starts_with(protocol.as_str()));
        if parts.iter().any(|(own, _)| *own != stated && (own.is_some() || !leads)) {
            return Err(mixed());
        }
        let (mut numbers, mut usual) = (Vec::new(), BTreeSet::new());
        for (_, part) in parts {
            let known = NAMES.iter().find(|(name, ..)| *name == part);
            if known.is_none() && part.contains(|c: char| !c.is_ascii_digit() && !" -".contains(c))
            {
                return Err(Invalid::new("ports", text, FORMS));
            }
            numbers.push(known.map_or(part.into(), |(_, port, _)| port.to_string()));
            usual.insert(known.map_or(Tcp, |(.., protocol)| *protocol));
        }
        Ok(Self { ports: numbers.join(",").parse()?, stated, usual })
    }
}

/// It reads back as the same filter.
impl fmt::Display for TypedService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = crate::ports::spell(self.ports.list.iter().copied());
        match self.stated {
            None => f.write_str(&ports),
            Some(protocol) if protocol.has_ports() => write!(f, "{protocol}/{ports}"),
            Some(protocol) => protocol.fmt(f),
        }
    }
}

impl FromStr for TypedService {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if may_be_key(text) {
            return Err(Invalid("invalid ports: this is a key, not a port".into()));
        }
        let text = text.trim().to_ascii_lowercase();
        Self::read(&text).map_err(|invalid| {
            invalid.suggest(repairs(&text).into_iter().find(|it| Self::read(it).is_ok()))
        })
    }
}

pub(super) fn only_one<T: Clone>(for_each_port: &[T]) -> Result<T, Invalid> {
    match for_each_port {
        [one] => Ok(one.clone()),
        _ => Err(Invalid("this command takes one port; run it once for each".into())),
    }
}

fn without_protocol(part: &str) -> (Option<Protocol>, &str) {
    let split = part.split_once('/').and_then(|(left, right)| {
        [(left, right), (right, left)].into_iter().find_map(|(protocol, ports)| {
            Some((Some(protocol.parse().ok().filter(|it: &Protocol| it.has_ports())?), ports))
        })
    });
    split.unwrap_or((None, part))
}

/// What may have been meant, the likeliest first.
fn repairs(text: &str) -> Vec<String> {
    let separators: &[char] = &[':', ' ', '/', '-'];
    let mut repairs = Vec::from_iter(["tcp", "udp"].into_iter().filter_map(|protocol| {
        let ports = text.strip_prefix(protocol).or(text.strip_suffix(protocol))?;
        // In a list it may belong to one port alone.
        (!ports.contains(',')).then(|| format!("{protocol}/{}", ports.trim_matches(separators)))
    }));
    let known = NAMES.iter().map(|(name, ..)| *name).chain(["tcp", "udp", "ping"]);
    let mend = |word| nearest(word, known.clone()).unwrap_or(word);
    let mend_part = |part| Vec::from_iter(str::split(part, '/').map(mend)).join("/");
    repairs.extend([
        match text {
            "icmp" => "ping",
            "any" | "*" => "all",
            _ => "",
        }
        .into(),
        text.trim_start_matches([':', '0', '+']).trim_end_matches([',', '.']).into(),
        text.replace("..", "-").replace([':', '–'], "-"),
        text.replace([' ', ';'], ","),
        Vec::from_iter(text.split(',').map(mend_part)).join(","),
    ]);
    repairs
}

fn mixed() -> Invalid {
    Invalid("give the ports of one protocol at a time, like tcp/22,80 or udp/53,123".into())
}

#[cfg(test)]
mod tests {
    use crate::ports::spell;

    use super::*;

    fn read(text: &str, udp: bool) -> Result<String, Invalid> {
        let service: TypedService = text.parse()?;
        Ok(format!("{}/{}", service.protocol(udp)?, spell(service.ports.list)))
    }

    #[test]
    fn every_usual_spelling_is_read() {
        for (typed, meant) in [
            ("22", "tcp/22"),
            ("SSH", "tcp/22"),
            ("53/udp", "udp/53"),
            ("udp/53,123", "udp/53,123"),
            ("80/tcp, 443/tcp", "tcp/80,443"),
            ("http,https,8000-8001", "tcp/80,443,8000-8001"),
            ("dns", "udp/53"),
            ("dns/tcp", "tcp/53"),
            ("PING", "ping/-"),
            ("30000-32767/udp", "udp/30000-32767"),
        ] {
            assert_eq!(read(typed, false).as_deref(), Ok(meant), "{typed}");
        }
    }

    #[test]
    fn a_protocol_that_is_in_doubt_is_never_guessed() {
        for typed in ["22,dns", "ssh,dns", "22,53/udp", "tcp/22,udp/53"] {
            assert!(read(typed, false).unwrap_err().0.starts_with(&mixed().0), "{typed}");
        }
        assert!(read("tcp/22", true).is_err());
    }

    #[test]
    fn a_near_miss_is_refused_with_what_would_work() {
        for (typed, meant) in [
            ("shh", "ssh"),
            ("icmp", "ping"),
            ("any", "all"),
            ("postgress", "postgres"),
            ("tcp:22", "tcp/22"),
            ("53udp", "udp/53"),
            ("53/upd", "53/udp"),
            (":22", "22"),
            ("022", "22"),
            ("8000:8009", "8000-8009"),
            ("80 443", "80,443"),
        ] {
            let message = read(typed, false).unwrap_err().0;
            assert!(message.ends_with(&format!("did you mean \"{meant}\"?")), "{message}");
        }
    }
}
