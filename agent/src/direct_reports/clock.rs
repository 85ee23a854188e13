use smm_daemon::clock::time_from;
use smm_model::Time;
use smm_model::flows::Millis;

/// Since boot, so that nobody can set it. The hub turns it into its own time.
pub fn now() -> Millis {
    time_from(Time::from_millis(0)).millis()
}
