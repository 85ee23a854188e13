//! All that is printed passes through here, where it is made harmless to a terminal.

use std::io::{self, Write};

use serde_json::Value;
use smm_model::text::printable;

pub fn write_lines(lines: &[String]) -> io::Result<()> {
    write(&lines.iter().map(|line| printable(line) + "\n").collect::<String>())
}

pub fn write_json(json: &Value) -> io::Result<()> {
    write(&harmless_json(&format!("{json:#}\n")))
}

pub fn write_json_line(json: &Value) -> io::Result<()> {
    write(&harmless_json(&format!("{json}\n")))
}

/// Prints one line on stderr.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

fn write(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
}

/// JSON escapes only the ASCII controls. The others can only be within strings, so escape them too.
fn harmless_json(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c < '\x7f' || printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            safe.push(c);
        } else {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_loses_its_control_characters() {
        let json = Value::from("é\x1b\u{9b}2J\u{202e}\x7f");
        let text = harmless_json(&json.to_string());
        assert_eq!(text, r#""é\u001b\u009b2J\u202e\u007f""#);
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), json);
    }
}
