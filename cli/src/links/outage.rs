use smm_api::{Firewall, Status};
use smm_client::Client;

use crate::routes::route;

/// A warning, if no Link can pass. It only adds to a report, so it never fails.
pub async fn mesh_closed(client: &Client) -> Option<String> {
    let Status { firewall, .. } = client.get(&route("/status"), &()).await.ok()?;
    let next = match firewall {
        Firewall::Disabled => "`smm-firewall enable` on the hub undoes that",
        Firewall::Unavailable => "see `smm-firewall status` on the hub",
        Firewall::Available | Firewall::Unknown => return None,
    };
    Some(format!("the firewall is {firewall}, so no Link carries traffic; {next}"))
}
