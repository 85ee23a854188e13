use std::process::ExitCode;

fn main() -> ExitCode {
    smm::answer_shell(smm::command);
    run()
}

#[tokio::main(flavor = "current_thread")]
async fn run() -> ExitCode {
    smm::run().await
}
