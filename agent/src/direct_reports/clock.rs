use smm_daemon::clock::uptime;
use smm_model::flows::Millis;

/// Since boot, so that nobody can set it. The hub turns it into its own time.
pub fn now() -> Millis {
    uptime().as_millis() as Millis
}
