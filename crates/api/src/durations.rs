//! Spans of time, as people type and read them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use smm_model::text::nearest;
use smm_model::{Invalid, MAX_TTL_MINUTES};

/// How long a Link lasts.
pub type Lifetime = Span<LINK_DAYS>;
/// How long a code may wait to be used.
pub type CodeLife = Span<30>;
/// The fixed life of an operator or an automation: up to ten years.
pub type IdentityLife = Span<3653>;

const LINK_DAYS: u64 = MAX_TTL_MINUTES as u64 / (24 * 60);

/// Whole seconds, from 1 s to `DAYS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<const DAYS: u64>(u64);

impl<const DAYS: u64> Span<DAYS> {
    pub fn seconds(self) -> u64 {
        self.0
    }
}

/// A span in its two largest units, such as `1h 5m`.
pub fn roughly(span: Duration) -> String {
    units(span.as_secs_f64().round() as u64).take(2).collect::<Vec<_>>().join(" ")
}

impl<const DAYS: u64> FromStr for Span<DAYS> {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |rule: &str| Invalid::new("duration", text, rule);
        let range = &match DAYS {
            LINK_DAYS => {
                format!("use 1s to {DAYS}d; a Link that is added without --for has no end")
            }
            _ => format!("use 1s to {DAYS}d"),
        };
        match text.trim().parse::<u64>() {
            Ok(0) => return Err(invalid(range)),
            Ok(number) => {
                return Err(invalid(&format!("add a unit, as in {number}m or {number}h")));
            }
            Err(_) => {}
        }
        // To humantime `5M` is five months, which whoever meant minutes would not notice.
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            let rule = "M could be minutes or months; write m for minutes, or use days";
            return Err(invalid(rule).suggest(repair(text)));
        }
        let span = humantime::parse_duration(&text.to_ascii_lowercase())
            .map_err(|_| invalid("write it like 90s, 30m, 1h30m or 7d").suggest(repair(text)))?;
        let longest = Duration::from_hours(DAYS * 24);
        if !(Duration::from_secs(1)..=longest).contains(&span) {
            return Err(invalid(range));
        }
        Ok(Self(span.as_secs() + u64::from(span.subsec_nanos() > 0)))
    }
}

/// One word that `--for` reads back.
impl<const DAYS: u64> fmt::Display for Span<DAYS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        units(self.0).try_for_each(|unit| f.write_str(&unit))
    }
}

/// What a duration that cannot be read may have meant.
fn repair(text: &str) -> Option<String> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let units = ["seconds", "minutes", "hours", "days", "weeks", "min", "sec", "day"];
    let unit = nearest(&text[number.len()..], units).map(|unit| &unit[..1]);
    let repairs = [
        Some(text.trim_start_matches(['p', 't', '+']).replace(',', ".")),
        unit.map(|unit| format!("{}{unit}", number.trim_end())),
        Some(format!("{}m", text.replacen(':', "h", 1))).filter(|it| it.contains('h')),
    ];
    repairs.into_iter().flatten().find(|it| humantime::parse_duration(it).is_ok())
}

fn units(seconds: u64) -> impl Iterator<Item = String> {
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    [(hours / 24, 'd'), (hours % 24, 'h'), (minutes % 60, 'm'), (seconds % 60, 's')]
        .into_iter()
        .filter(move |(number, unit)| *number > 0 || (seconds == 0 && *unit == 's'))
        .map(|(number, unit)| format!("{number}{unit}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_and_read_back() {
        for (typed, seconds) in [
            ("1s", 1),
            ("1500ms", 2),
            ("30m", 1800),
            ("1h 30min", 5400),
            ("2H", 7200),
            ("365d", 31_536_000),
        ] {
            assert_eq!(typed.parse(), Ok(Span::<365>(seconds)), "{typed}");
            assert_eq!(Span::<365>(seconds).to_string().parse(), Ok(Span::<365>(seconds)));
        }
    }

    #[test]
    fn a_refusal_names_the_way_out() {
        for (typed, hint) in [
            ("30", "30m"),
            ("0", "without --for"),
            ("0s", "without --for"),
            ("999ms", "1s to 365d"),
            ("365d1s", "1s to 365d"),
            ("5M", "minutes or months"),
            ("", "like 90s"),
            ("-5m", "like 90s"),
            ("99999999999999999999h", "like 90s"),
        ] {
            let message = typed.parse::<Lifetime>().unwrap_err().0;
            assert!(message.contains(hint), "{message}");
        }
    }

    #[test]
    fn a_near_miss_is_refused_with_what_would_work() {
        for (typed, meant) in [
            ("1:30", "1h30m"),
            ("1h30", "1h30m"),
            ("2 huors", "2h"),
            ("30mn", "30m"),
            ("PT5M", "5m"),
        ] {
            let message = typed.parse::<Lifetime>().unwrap_err().0;
            assert!(message.ends_with(&format!("did you mean \"{meant}\"?")), "{message}");
        }
    }

    #[test]
    fn time_left_is_rounded_and_short() {
        let shown = [0, 1_799_960, 90_061_000].map(|ms| roughly(Duration::from_millis(ms)));
        assert_eq!(shown, ["0s", "30m", "1d 1h"]);
    }
}
