//! What has happened since control started.

use std::process::ExitStatus;
use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use smm_model::reconcile::PassEnd;

const PASS_SECONDS: [f64; 8] = [0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0];
const DRIFT: [&str; 2] = ["reapplied", "orphan-removed"];

struct Counters {
    passes: Family<[(&'static str, &'static str); 1], Counter>,
    pass_duration: Histogram,
    drift: Family<[(&'static str, &'static str); 1], Counter>,
    helper_calls: Family<[(&'static str, String); 2], Counter>,
}

static COUNTERS: LazyLock<Counters> = LazyLock::new(|| {
    let counters = Counters {
        passes: Family::default(),
        pass_duration: Histogram::new(PASS_SECONDS),
        drift: Family::default(),
        helper_calls: Family::default(),
    };
    // Prometheus sees no increase in a series that is born at 1.
    for end in [PassEnd::Clean, PassEnd::Failed, PassEnd::FirewallUnavailable] {
        counters.passes.get_or_create_owned(&outcome(end));
    }
    for kind in DRIFT {
        counters.drift.get_or_create_owned(&[("kind", kind)]);
    }
    counters
});

pub fn pass(end: PassEnd, took: Duration) {
    COUNTERS.passes.get_or_create(&outcome(end)).inc();
    COUNTERS.pass_duration.observe(took.as_secs_f64());
}

/// Counts those of a Link's events that mean drift.
pub fn link_event(event: &'static str) {
    if let Some(kind) = event.strip_prefix("link.").filter(|kind| DRIFT.contains(kind)) {
        COUNTERS.drift.get_or_create(&[("kind", kind)]).inc();
    }
}

/// There is no status if the helper could not be started, or gave no answer in time.
pub fn helper_call(action: &str, status: Option<ExitStatus>) {
    let exit = status.and_then(|status| status.code()).map_or("none".into(), |c| c.to_string());
    COUNTERS.helper_calls.get_or_create(&[("action", action.into()), ("exit", exit)]).inc();
}

pub fn register(registry: &mut Registry) {
    let Counters { passes, pass_duration, drift, helper_calls } = &*COUNTERS;
    registry.register("passes", "Full passes, by outcome", passes.clone());
    registry.register("pass_duration_seconds", "How long passes took", pass_duration.clone());
    registry.register("drift_mended", "Links put back, and orphans removed", drift.clone());
    registry.register("helper_calls", "Privileged calls, by exit code", helper_calls.clone());
}

fn outcome(end: PassEnd) -> [(&'static str, &'static str); 1] {
    let word = match end {
        PassEnd::Clean => "clean",
        PassEnd::Failed => "failed",
        PassEnd::FirewallUnavailable => "firewall-unavailable",
    };
    [("outcome", word)]
}
