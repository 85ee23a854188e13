//! A program's page, from the definitions that its `--help` is made of.

use clap::builder::StyledStr;
use clap::{Arg, ArgAction, Command};

use crate::cell;

pub fn page(program: Command) -> String {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let contents = visible(&program).map(|command| {
        let name = full_name(command);
        let about = sentence(command.get_about());
        format!("| [`{name}`](#{}) | {about} |\n", name.replace(' ', "-"))
    });
    let contents =
        format!("| Command | What it does |\n|---|---|\n{}", String::from_iter(contents));
    let mut blocks = section(&program, 1);
    blocks.push(contents);
    for command in visible(&program) {
        descend(command, 2, &mut blocks);
    }
    blocks.retain(|block| !block.is_empty());
    blocks.iter().map(|block| format!("{}\n", block.trim_end())).collect::<Vec<_>>().join("\n")
}

fn descend(command: &Command, level: usize, blocks: &mut Vec<String>) {
    blocks.extend(section(command, level));
    for inner in visible(command) {
        descend(inner, level + 1, blocks);
    }
}

fn section(command: &Command, level: usize) -> Vec<String> {
    let mut blocks = vec![format!("{} {}", "#".repeat(level), full_name(command))];
    let about = command.get_long_about().or(command.get_about()).map(StyledStr::to_string);
    blocks.extend(about.unwrap_or_default().split("\n\n").map(|text| full_stop(cell(text))));
    if !command.has_subcommands() {
        let usage = command.clone().render_usage().to_string();
        let forms = usage.trim_start_matches("Usage:").lines().map(str::trim);
        blocks.push(fenced(&forms.collect::<Vec<_>>().join("\n")));
    }
    // An option that every command takes stands once, at the top.
    let own = command.get_arguments().filter(|argument| level == 1 || !argument.is_global_set());
    let rows: String = own.filter(|argument| is_worth_a_row(argument)).map(row).collect();
    if !rows.is_empty() {
        let heading = if level == 1 { "Option of every command" } else { "Argument" };
        blocks.push(format!("| {heading} | Meaning |\n|---|---|\n{rows}"));
    }
    let after = command.get_after_long_help().or(command.get_after_help());
    blocks.extend(after.map(|text| fenced(&text.to_string())));
    blocks
}

fn row(argument: &Arg) -> String {
    let mut meaning = vec![sentence(argument.get_long_help().or(argument.get_help()))];
    if argument.get_action().takes_values() {
        let values = argument.get_possible_values();
        let values = values.iter().filter(|value| !value.is_hide_set());
        meaning.extend(listed("One of", values.map(|value| value.get_name().to_owned())));
        let defaults = argument.get_default_values().iter();
        meaning.extend(listed("The default is", defaults.map(|value| value.display().to_string())));
    }
    let variable = argument.get_env().map(|name| name.display().to_string());
    meaning.extend(listed("It can also be set with", variable.into_iter()));
    let short = argument.get_short().filter(|_| argument.get_long().is_some());
    let short = short.map(|letter| format!("-{letter}, ")).unwrap_or_default();
    format!("| {} | {} |\n", cell(&format!("`{short}{argument}`")), meaning.join(" ").trim())
}

fn is_worth_a_row(argument: &Arg) -> bool {
    !argument.is_hide_set()
        && !matches!(argument.get_action(), ArgAction::Help | ArgAction::Version)
}

fn visible(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|inner| !inner.is_hide_set())
}

fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn listed(start: &str, values: impl Iterator<Item = String>) -> Option<String> {
    let values: Vec<_> = values.map(|value| format!("`{value}`")).collect();
    (!values.is_empty()).then(|| cell(&format!("{start} {}.", values.join(", "))))
}

fn sentence(help: Option<&StyledStr>) -> String {
    help.map(|help| full_stop(cell(&help.to_string()))).unwrap_or_default()
}

fn full_stop(text: String) -> String {
    if text.is_empty() || text.ends_with(['.', ':', '?']) { text } else { text + "." }
}

fn fenced(text: &str) -> String {
    format!("```text\n{}\n```", text.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(argument: Arg) -> String {
        let inner = Command::new("link").subcommand(Command::new("add").arg(argument));
        page(Command::new("smm").subcommand(inner))
    }

    #[test]
    fn a_nested_command_shows_its_option_and_the_default() {
        let page = with(Arg::new("port").long("port").help("Which").default_value("22"));
        let (_, section) = page.split_once("### smm link add\n").unwrap();
        assert!(section.contains("| `--port <port>` | Which. The default is `22`. |"), "{page}");
    }

    #[test]
    fn a_hidden_option_is_left_out() {
        let option = Arg::new("secret").long("secret");
        assert!(with(option.clone()).contains("--secret"));
        assert!(!with(option.hide(true)).contains("--secret"));
    }
}
