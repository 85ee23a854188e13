#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    smm::run().await
}
