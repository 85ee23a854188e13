fn main() -> std::process::ExitCode {
    smm_policy_helper::helper::main()
}
