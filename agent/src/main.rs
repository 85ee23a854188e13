fn main() -> std::process::ExitCode {
    smm_agent::cli::main()
}
