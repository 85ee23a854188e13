use smm_client::CONTROL;

/// The whole path of one of the operators' routes.
pub fn route(path: &str) -> String {
    format!("{CONTROL}{path}")
}
