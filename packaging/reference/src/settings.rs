//! The page of settings, from the templates that the packages install.

use crate::cell;

const INTRODUCTION: &str = "\
# Settings

Each daemon reads one file of `NAME=VALUE` lines when it starts, so restart it after a change. Names match in any letter case,
and a variable in the environment overrides the file. An unknown name in the file, or a value out of range, stops the daemon
with a message that names the setting.

The hub's endpoint and network are not settings. [`smm-control init`](smm-control.md#smm-control-init) sets them.
";

const TEMPLATES: [(&str, &str, &str); 2] = [
    ("The hub", "/etc/smm/control.env", smm_control::settings::TEMPLATE),
    ("A node", "/etc/smm/agent.env", include_str!("../../agent.env")),
];

pub fn page() -> String {
    let tables = TEMPLATES.map(|(title, file, template)| {
        let rows: String = template.split("\n\n").flat_map(rows).collect();
        let head = "| Setting | Default | Meaning |\n|---|---|---|";
        format!("\n## {title}\n\nThese settings go in `{file}`.\n\n{head}\n{rows}")
    });
    format!("{INTRODUCTION}{}", tables.concat())
}

/// A paragraph of a template is `# A comment`, and then the `#Name=default` that it describes.
fn rows(paragraph: &str) -> impl Iterator<Item = String> {
    let comment: Vec<_> = paragraph.lines().filter_map(|line| line.strip_prefix("# ")).collect();
    let meaning = cell(&comment.join(" "));
    let settings = paragraph.lines().filter(|line| !line.starts_with("# "));
    settings.filter_map(|line| line.strip_prefix('#')?.split_once('=')).map(move |(name, value)| {
        let default = if value.is_empty() { "empty".to_owned() } else { format!("`{value}`") };
        format!("| `{name}` | {default} | {meaning} |\n")
    })
}
