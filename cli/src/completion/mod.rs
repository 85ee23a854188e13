//! Completes a command line for the shell, with the hub's nodes, tags, keys and trusts.

mod bash;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, Command};
use clap_complete::env::{Elvish, Fish, Powershell, Shells, Zsh};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};
use smm_api::{Key, KeyKind};
use smm_client::{Client, Error};
use smm_model::access::Selector;

use crate::connection::Connection;
use crate::{fleet, keys};

/// Set to a shell's name, it makes `smm` complete its arguments instead of running them.
pub const COMPLETION_VARIABLE: &str = "SMM_COMPLETE";
/// The user's keyboard waits for this.
const PATIENCE: Duration = Duration::from_secs(1);

/// If the shell is asking, answers it and exits.
pub fn answer_shell(command: fn() -> Command) {
    CompleteEnv::with_factory(|| with_names(command(), ""))
        .shells(Shells(&[&bash::Bash, &Elvish, &Fish, &Powershell, &Zsh]))
        .var(COMPLETION_VARIABLE)
        .complete();
}

/// What an argument takes.
#[derive(Clone, Copy)]
enum Names {
    Nodes,
    Selectors,
    /// Selectors, and the hub.
    Targets,
    Tags,
    Keys(KeyKind),
}

fn with_names(command: Command, parent: &str) -> Command {
    let own = command.get_name().to_owned();
    let complete = |arg: Arg| {
        let names = match (parent, own.as_str(), arg.get_id().as_str()) {
            (_, "add", "name") => return arg,
            ("key", _, "name") => Names::Keys(KeyKind::Key),
            ("trust", _, "name") => Names::Keys(KeyKind::Trust),
            ("node", _, "name" | "old" | "via")
            | ("automation" | "change", _, "source" | "node") => Names::Nodes,
            (.., "selector" | "node" | "nodes" | "source" | "from" | "except_from" | "subject") => {
                Names::Selectors
            }
            (.., "target" | "to") => Names::Targets,
            (.., "tags") => Names::Tags,
            _ => return arg,
        };
        arg.add(ArgValueCandidates::new(move || candidates(names)))
    };
    command.mut_args(complete).mut_subcommands(|command| with_names(command, &own))
}

fn candidates(names: Names) -> Vec<CompletionCandidate> {
    let hub = matches!(names, Names::Targets).then(|| "hub".into());
    ask(names).into_iter().flatten().chain(hub).map(CompletionCandidate::new).collect()
}

/// A failure says nothing, since it would land in the middle of the user's line.
fn ask(names: Names) -> Option<Vec<String>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    let found = runtime.block_on(async {
        let Connection { client, .. } = Connection::choose(socket().as_deref()).ok()?;
        tokio::time::timeout(PATIENCE, fetch(&client, names)).await.ok()?.ok()
    });
    // A name lookup cannot be cancelled.
    runtime.shutdown_background();
    found
}

async fn fetch(client: &Client, names: Names) -> Result<Vec<String>, Error> {
    if let Names::Keys(kind) = names {
        let keys: Vec<Key> = client.list(&keys::collection(kind), &(), None).await?;
        return Ok(keys.iter().map(|key| key.name.to_string()).collect());
    }
    let all = fleet::nodes(client).await?;
    let nodes = all.iter().map(|node| node.node_id.to_string());
    let tags =
        BTreeSet::from_iter(all.iter().flat_map(|node| node.tags.iter().cloned())).into_iter();
    Ok(match names {
        Names::Tags => tags.map(|tag| tag.to_string()).collect(),
        Names::Nodes => nodes.collect(),
        _ => nodes.chain(tags.map(|tag| Selector::Tag(tag).to_string())).collect(),
    })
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
