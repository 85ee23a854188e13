use clap::Parser;
use smm_policy_helper::firewall::Cli;

fn main() -> std::process::ExitCode {
    smm_daemon::service::exit_status(Cli::parse().run())
}
