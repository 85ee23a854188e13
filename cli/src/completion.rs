//! Completes a command line for the shell, with the names of the hub's nodes.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, Command};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};
use smm_api::{MAX_PAGE, NamePage, Node};

use crate::connection::Connection;
use crate::routes::route;

/// Set to a shell's name, it makes `smm` complete its arguments instead of running them.
pub const COMPLETION_VARIABLE: &str = "SMM_COMPLETE";
/// The user's keyboard waits for this.
const PATIENCE: Duration = Duration::from_secs(1);

/// If the shell is asking, answers it and exits.
pub fn answer_shell(command: fn() -> Command) {
    CompleteEnv::with_factory(|| with_nodes(command(), false)).var(COMPLETION_VARIABLE).complete();
}

fn with_nodes(command: Command, is_under_node: bool) -> Command {
    let (is_node, is_add) = (command.get_name() == "node", command.get_name() == "add");
    let complete = |arg: Arg| match arg.get_id().as_str() {
        "name" if !is_under_node || is_add => arg,
        "name" | "old" | "node" | "nodes" | "source" | "from" | "except_from" | "subject" => {
            arg.add(ArgValueCandidates::new(|| candidates(None)))
        }
        "target" | "to" => arg.add(ArgValueCandidates::new(|| candidates(Some("hub")))),
        _ => arg,
    };
    command.mut_args(complete).mut_subcommands(|command| with_nodes(command, is_node))
}

fn candidates(also: Option<&str>) -> Vec<CompletionCandidate> {
    let names = nodes().unwrap_or_default().into_iter().map(|node| node.node_id.to_string());
    names.chain(also.map(String::from)).map(CompletionCandidate::new).collect()
}

/// A failure says nothing, since it would land in the middle of the user's line.
fn nodes() -> Option<Vec<Node>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    let nodes = runtime.block_on(async {
        let Connection { client, .. } = Connection::choose(socket().as_deref()).ok()?;
        let page = NamePage { limit: Some(MAX_PAGE), ..NamePage::default() };
        let path = route("/agents");
        tokio::time::timeout(PATIENCE, client.list(&path, &page, None)).await.ok()?.ok()
    });
    // A name lookup cannot be cancelled.
    runtime.shutdown_background();
    nodes
}

/// The socket that the unfinished line would use. Bash passes an `=` as a word of its own.
fn socket() -> Option<PathBuf> {
    let words = std::env::args_os().filter_map(|word| word.into_string().ok());
    let mut words = words.filter(|word| word != "=").skip_while(|it| !it.starts_with("--socket"));
    let typed = words.next().and_then(|option| {
        option.strip_prefix("--socket=").map(String::from).or_else(|| words.next())
    });
    typed.map(PathBuf::from).or_else(|| std::env::var_os("SMM_SOCKET").map(PathBuf::from))
}
