use std::collections::BTreeSet;
use std::str::FromStr;

use crate::{Invalid, Port};

/// The most ports in one request.
pub const MAX_PORTS: usize = 1024;

/// Ports as typed: `22`, `80,443`, `8000-8009` or a mix.
#[derive(Clone, Debug)]
pub struct Ports {
    /// Distinct, lowest first.
    pub list: Vec<Port>,
    /// Written as one number. The spelling decides, so that a script can rely on the JSON's shape.
    pub is_single: bool,
}

/// The shortest spelling of these ports.
pub fn spell(ports: impl IntoIterator<Item = Port>) -> String {
    let sorted = Vec::from_iter(ports.into_iter().collect::<BTreeSet<_>>());
    let run = |run: &[Port]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    sorted.chunk_by(|a, b| b.get() - a.get() == 1).map(run).collect::<Vec<_>>().join(",")
}

impl FromStr for Ports {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |rule: &str| Invalid::new("ports", text, rule);
        if text.contains(|c: char| !c.is_ascii_digit() && !", -".contains(c)) {
            return Err(invalid("write 22, 80,443 or 8000-8009, and --udp for UDP"));
        }
        let (mut ports, mut written) = (BTreeSet::new(), 0);
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last): (Port, Port) = (first.trim().parse()?, last.trim().parse()?);
            if first > last {
                return Err(invalid(&format!("put the lower port first: {last}-{first}")));
            }
            for number in first.get()..=last.get() {
                ports.insert(Port::try_from(i64::from(number))?);
                written += 1;
                if ports.len() > MAX_PORTS || written > 4 * MAX_PORTS {
                    return Err(invalid(&format!("give at most {MAX_PORTS} ports at a time")));
                }
            }
        }
        Ok(Self { list: ports.into_iter().collect(), is_single: !text.contains([',', '-']) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_ranges_become_distinct_ports() {
        for (typed, count, spelt) in [
            ("22", 1, "22"),
            ("443, 80,443", 2, "80,443"),
            ("8000-8009,8005,22", 11, "22,8000-8009"),
            ("64512-65535", 1024, "64512-65535"),
        ] {
            let ports: Ports = typed.parse().unwrap();
            assert_eq!((ports.list.len(), ports.is_single), (count, typed == "22"));
            assert_eq!(spell(ports.list), spelt);
        }
    }

    #[test]
    fn a_refusal_names_the_way_out() {
        for (typed, hint) in [
            ("0", "1 to 65535"),
            ("65536", "1 to 65535"),
            ("", "1 to 65535"),
            ("80,", "1 to 65535"),
            ("1-2-3", "1 to 65535"),
            ("90-80", "80-90"),
            ("53/udp", "--udp"),
            ("1-1025", "at most 1024"),
            ("1-1024,2000", "at most 1024"),
            ("1-999,1-999,1-999,1-999,1-999", "at most 1024"),
        ] {
            let message = typed.parse::<Ports>().unwrap_err().0;
            assert!(message.contains(hint), "{message}");
        }
    }
}
