//! The text that a task carries to a node. Neither kind can hold an option, a pattern or another host.

use std::fmt;
use std::str::FromStr;

use crate::{Invalid, serde_as_text};

/// A systemd unit's name, with its suffix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "schema", schema(value_type = String, example = "nginx.service"))]
pub struct UnitName(String);

/// What follows the host in a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "schema", schema(value_type = String, example = "/healthz"))]
pub struct UrlPath(String);

impl FromStr for UnitName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let kinds = [".service", ".socket", ".target", ".timer", ".path", ".mount"];
        let suffix = if kinds.iter().any(|kind| text.ends_with(kind)) { "" } else { ".service" };
        let valid = text.len() + suffix.len() <= 200
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || ":_.@-".contains(c));
        let rule = "use up to 200 letters, digits and :_.@-, with a letter or digit first";
        valid
            .then(|| Self(format!("{text}{suffix}")))
            .ok_or_else(|| Invalid::new("unit", text, rule))
    }
}

impl FromStr for UrlPath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let valid = text.starts_with('/')
            && text.len() <= 500
            && text.bytes().all(|b| b.is_ascii_graphic());
        let rule = "give a path such as /healthz, of up to 500 ASCII characters and no spaces";
        valid.then(|| Self(text.into())).ok_or_else(|| Invalid::new("URL", text, rule))
    }
}

impl fmt::Display for UnitName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for UrlPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_text!(UnitName, UnitName::from_str);
serde_as_text!(UrlPath, UrlPath::from_str);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_one_name_and_a_path_names_no_host() {
        assert_eq!("php8.2-fpm".parse(), "php8.2-fpm.service".parse::<UnitName>());
        for unit in ["", "--now", "app*", "../app", "/dev/sda", "a b", "a\n"] {
            assert!(unit.parse::<UnitName>().is_err(), "{unit}");
        }
        for path in ["", "http://x/", "@x/", ".x/", "/a b", "/\r\nHost:x"] {
            assert!(path.parse::<UrlPath>().is_err(), "{path}");
        }
    }
}
