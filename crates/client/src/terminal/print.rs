//! All that is printed or asked passes through here, where it is made harmless to a terminal.

use std::io::{self, ErrorKind, IsTerminal, Write};

use bytesize::ByteSize;
use comfy_table::{Table, presets};
use serde_json::Value;
use smm_model::text::printable;

use super::failure::Failure;

/// What a command has to say, in both forms.
#[derive(Debug, Default)]
pub struct Report {
    pub json: Value,
    /// For stdout, unless JSON is asked for.
    pub lines: Vec<String>,
    /// For stderr, unless JSON is asked for.
    pub notes: Vec<String>,
    /// For stderr, always.
    pub warnings: Vec<String>,
    /// Ends the command once the rest is printed.
    pub failure: Option<Failure>,
    /// The exit code of a command that has not failed.
    pub status: u8,
}

/// Whether anybody still reads stdout. A reader that leaves, as `head` does, is no failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Present,
    Gone,
}

impl Report {
    pub fn new(json: impl Into<Value>, lines: Vec<String>) -> Self {
        Self { json: json.into(), lines, ..Self::default() }
    }

    pub fn print(self, json: bool) -> Result<(), Failure> {
        if json {
            print_json(&self.json)?;
        } else {
            print_lines(&self.lines)?;
            self.notes.iter().for_each(|line| note(line));
        }
        self.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
        self.failure
            .or((self.status != 0).then(|| Failure::silent(self.status)))
            .map_or(Ok(()), Err)
    }
}

pub fn print_lines(lines: &[String]) -> Result<Reader, Failure> {
    write(&lines.iter().map(|line| printable(line) + "\n").collect::<String>())
}

pub fn print_json(json: &Value) -> Result<Reader, Failure> {
    write(&harmless_json(&format!("{json:#}\n")))
}

pub fn print_json_line(json: &Value) -> Result<Reader, Failure> {
    write(&harmless_json(&format!("{json}\n")))
}

/// Prints one line on stderr.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

/// Asks whether to do `action`, which is written like "remove node home".
pub fn confirm(action: &str, yes: bool) -> Result<(), Failure> {
    if yes {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        let detail = format!("this would {action}, and there is no terminal to ask on");
        return Err(Failure::usage(detail).hint("add --yes to go ahead"));
    }
    let _ = write!(io::stderr(), "Really {}? [y/N] ", printable(action));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    match answer.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Failure::new("not confirmed; nothing changed")),
    }
}

/// Lines up rows under a header, which may be empty. A row is always one line.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header.to_vec());
    }
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

/// Lines up labelled values, leaving out those that are absent.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Vec<String> {
    let row = |(label, value): (&str, Option<String>)| Some(vec![format!("{label}:"), value?]);
    table(&[], fields.into_iter().filter_map(row))
}

/// "512 B", "1.5 GiB".
pub fn bytes(number: u64) -> String {
    ByteSize(number).display().iec().to_string()
}

fn write(text: &str) -> Result<Reader, Failure> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(Reader::Present),
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Ok(Reader::Gone),
        Err(cause) => Err(Failure::new(format!("cannot write the output: {cause}"))
            .hint("a change that was asked for has been made, and is safe to repeat")),
    }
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

    #[test]
    fn sizes_have_binary_units_and_one_decimal() {
        let sizes = [0, 1023, 1024, 1 << 20, 3 << 29, 1 << 40].map(bytes);
        assert_eq!(sizes, ["0 B", "1023 B", "1.0 KiB", "1.0 MiB", "1.5 GiB", "1.0 TiB"]);
    }

    #[test]
    fn a_cell_cannot_forge_a_row() {
        let lines = table(&["A", "B"], [vec!["one".into(), "x\ny".into()]]);
        assert_eq!(lines, ["A    B", "one  x\\ny"]);
    }
}
