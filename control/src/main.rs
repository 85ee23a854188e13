use clap::Parser;
use smm_control::cli::Cli;

fn main() -> std::process::ExitCode {
    smm_daemon::service::exit_status(Cli::parse().run())
}
