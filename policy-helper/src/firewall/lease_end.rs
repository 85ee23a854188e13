//! Tells root how long direct Links can outlast a cut, which the hub's kernel cannot end.

use smm_daemon::file;
use smm_model::Time;
use smm_model::mesh::files;

use crate::folder;

/// Call it after the cut, so that it counts every lease that was given before.
pub fn announce() {
    let Some(end) = read() else { return };
    println!("{}", sentence("can", end));
    let latest = noted().map_or(end, |noted| noted.max(end));
    if let Err(error) = folder::note(files::LEASE_END, &latest.to_string()) {
        eprintln!("warning: `smm-firewall status` will not repeat this: {error:#}");
    }
}

pub fn preview() {
    read().inspect(|end| println!("{}", sentence("could", *end)));
}

/// What [`announce`] said, until that time has come.
pub fn reminder() -> Option<String> {
    noted().filter(|end| *end > Time::now()).map(|end| sentence("can", end))
}

fn read() -> Option<Time> {
    let Ok(leases) = folder::leases() else {
        eprintln!(
            "warning: Links that go directly between nodes can pass until their leases end, and {} \
             cannot be read to say when; a lease lasts Control__DirectLeaseSeconds",
            folder::path(files::LEASES).display()
        );
        return None;
    };
    leases.last_end(Time::now()).map(Time::rounded_up)
}

fn noted() -> Option<Time> {
    file::read(&folder::path(files::LEASE_END)).ok()??.trim().parse().ok()
}

fn sentence(verb: &str, end: Time) -> String {
    format!(
        "Links that go directly between nodes {verb} pass until their leases end, at {end:.0} at the latest."
    )
}
