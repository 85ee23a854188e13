//! A time in the past, as people type it.

use std::time::Duration;

use smm_model::{Invalid, Time};

use super::lifetime::IdentityLife;

/// Reads `2h` as that long before `now`, and a date or a time with no offset as UTC.
pub fn read(text: &str, now: Time) -> Result<Time, Invalid> {
    let text = text.trim();
    if text.contains(['-', '/']) {
        let forms = "write it like 2h, 2030-01-31 or 2030-01-31T12:00:00Z";
        return Time::from_typed(text).ok_or_else(|| Invalid::new("time", text, forms));
    }
    if text.contains(':') {
        let today = format!("{now:.0}");
        let meant = Some(format!("{}T{text}Z", &today[..10]));
        let meant = meant.filter(|meant| meant.parse::<Time>().is_ok());
        return Err(Invalid::new("time", text, "give the date too").suggest(meant));
    }
    let span: IdentityLife = text.trim_end_matches("ago").trim_end().parse()?;
    Ok(now - Duration::from_secs(span.seconds()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_count_back_and_bare_times_are_utc() {
        let now = "2030-01-31T12:00:00Z".parse().unwrap();
        for (typed, meant) in [
            ("2h", "2030-01-31T10:00:00Z"),
            ("1d ago", "2030-01-30T12:00:00Z"),
            ("2030-01-02", "2030-01-02T00:00:00Z"),
            ("2030-01-02 08:30", "2030-01-02T08:30:00Z"),
            ("2030-01-02T08:30:00+02:00", "2030-01-02T06:30:00Z"),
        ] {
            assert_eq!(read(typed, now), meant.parse(), "{typed}");
        }
    }
}
