//! The few words that SQLite and PostgreSQL do not share. The functions that PostgreSQL lacks are
//! defined in its schema.

/// `?` and `?N` become `$N`. PostgreSQL chooses its indexes by itself.
pub fn query(sql: &str) -> String {
    let sql = sql.replace("GLOB '*[*:]*'", "~ '[*:]'");
    let mut highest = 0;
    outside_quotes(&sql, |part| {
        let mut pieces = part.split("INDEXED BY ");
        let first = pieces.next().unwrap_or_default();
        let after_names =
            pieces.map(|it| it.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_'));
        let part = String::from_iter([first].into_iter().chain(after_names));
        let mut pieces = part.split('?');
        let mut text = String::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
            let number = piece[..piece.len() - rest.len()].parse().unwrap_or(highest + 1);
            highest = number.max(highest);
            text += &format!("${number}{rest}");
        }
        text
    })
}

/// For a migration that both databases run. SQLite has no boolean, so such a column is written as
/// `INTEGER /* boolean */`.
pub fn migration(sql: &str) -> String {
    const WORDS: [(&str, &str); 6] = [
        (" INTEGER /* boolean */", " boolean"),
        (" INTEGER", " bigint"),
        (" TEXT", " text COLLATE \"C\""),
        (" BLOB", " bytea"),
        (" STRICT, WITHOUT ROWID", ""),
        (" STRICT", ""),
    ];
    let lines = Vec::from_iter(sql.lines().filter(|line| !line.trim_start().starts_with("--")));
    outside_quotes(&query(&lines.join("\n")), |part| {
        WORDS.iter().fold(part.into(), |part: String, (from, to)| part.replace(from, to))
    })
}

fn outside_quotes(sql: &str, mut edit: impl FnMut(&str) -> String) -> String {
    let parts = sql.split('\'').enumerate();
    Vec::from_iter(parts.map(|(at, part)| if at % 2 == 0 { edit(part) } else { part.into() }))
        .join("'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_get_the_numbers_that_sqlite_gives_them() {
        assert_eq!(query("VALUES (?, ?9, ?2, '?', ?)"), "VALUES ($1, $9, $2, '?', $10)");
    }

    #[test]
    fn the_name_of_an_index_is_left_out() {
        assert_eq!(query("FROM links INDEXED BY policies_to WHERE"), "FROM links  WHERE");
    }
}
