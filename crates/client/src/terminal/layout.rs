//! Tables, labelled values and sizes, as lines of text.

use bytesize::ByteSize;
use comfy_table::{Table, presets};
use smm_model::text::printable;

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

#[cfg(test)]
mod tests {
    use super::*;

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
