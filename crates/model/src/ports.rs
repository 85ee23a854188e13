use std::collections::BTreeSet;
use std::str::FromStr;

use crate::{Invalid, Port, PortRange};

/// The most Links between two nodes in one request. A range of more ports than this is one Link.
pub const MAX_PORTS: usize = 1024;

/// Ports as typed: `22`, `80,443`, `8000-8009` or a mix.
#[derive(Clone, Debug)]
pub struct Ports {
    /// One for each Link: distinct, lowest first.
    pub list: Vec<PortRange>,
    /// Written as one Link. The spelling decides, so that a script can rely on the JSON's shape.
    pub is_single: bool,
}

/// The ports of each Link that these ranges make.
pub fn of_links(ranges: impl IntoIterator<Item = PortRange>) -> Result<Vec<PortRange>, Invalid> {
    let (mut ports, mut written) = (BTreeSet::new(), 0);
    for range in ranges {
        let each = if range.count() > MAX_PORTS { vec![range] } else { range.each().collect() };
        written += each.len();
        ports.extend(each);
        if ports.len() > MAX_PORTS || written > 4 * MAX_PORTS {
            return Err(Invalid(format!(
                "give at most {MAX_PORTS} ports at a time, or one wider range"
            )));
        }
    }
    Ok(ports.into_iter().collect())
}

/// The shortest spelling of these Links' ports.
pub fn spell(ports: impl IntoIterator<Item = impl Into<PortRange>>) -> String {
    let sorted = Vec::from_iter(ports.into_iter().map(Into::into).collect::<BTreeSet<PortRange>>());
    let run = |run: &[PortRange]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let follows =
        |a: &PortRange, b: &PortRange| a.count() + b.count() == 2 && b.first() - a.first() == 1;
    sorted.chunk_by(follows).map(run).collect::<Vec<_>>().join(",")
}

impl FromStr for Ports {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |rule: &str| Invalid::new("ports", text, rule);
        if text.contains(|c: char| !c.is_ascii_digit() && !", -".contains(c)) {
            return Err(invalid("write 22, 80,443 or 8000-8009, and --udp for UDP"));
        }
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last): (Port, Port) = (first.trim().parse()?, last.trim().parse()?);
            PortRange::new(first.get(), last.get())
                .ok_or_else(|| invalid(&format!("put the lower port first: {last}-{first}")))
        };
        let ranges = text.split(',').map(range).collect::<Result<Vec<_>, _>>()?;
        let list = of_links(ranges).map_err(|Invalid(rule)| invalid(&rule))?;
        let is_single = !text.contains([',', '-']) || (!text.contains(',') && list[0].count() > 1);
        Ok(Self { list, is_single })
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
    fn a_range_of_over_1024_ports_is_one_link() {
        let ports: Ports = "1-1025,22".parse().unwrap();
        assert_eq!((ports.list.len(), spell(ports.list)), (2, "1-1025,22".into()));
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
            ("1-1024,2000", "at most 1024"),
            ("1-999,1-999,1-999,1-999,1-999", "at most 1024"),
        ] {
            let message = typed.parse::<Ports>().unwrap_err().0;
            assert!(message.contains(hint), "{message}");
        }
    }
}
