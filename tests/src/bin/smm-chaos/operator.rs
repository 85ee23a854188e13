//! Makes random changes with `smm`, and keeps its own record of what each Link may be by now.

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use smm_api::Link;
use smm_lab::probe::Path;
use smm_lab::{Host, Hub};
use smm_model::Time;

use crate::means::Means;
use crate::probes::Probes;
use crate::visitor::Visitor;

/// How long after its deadline a Link may still carry a packet.
pub const TOLERANCE: Duration = Duration::from_secs(1);
/// For reading the wall clock, in which the hub states deadlines, against the monotonic one.
const CLOCK_SLACK: Duration = Duration::from_millis(100);
/// The kernel counts whole seconds, so a Link may end this much before its deadline.
const ROUNDING: Duration = Duration::from_millis(500);
pub const LONG: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    Closed,
    Open,
    /// The hub read its clock at some moment between the request and the answer.
    Timed {
        earliest: Instant,
        latest: Instant,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Add(Option<Duration>),
    Extend(Duration),
    Disable,
}

pub struct Operator {
    /// Where the commands are typed.
    pub hub: Host,
    pub visitor: Option<Visitor>,
    pub links: Vec<Record>,
    pub asked: u64,
    pub acknowledged: u64,
    /// The disables that were `Partial`, and were held to the end of the lease that they stated.
    pub partial: u64,
    /// No less than control's clock is behind.
    pub clock_behind: Duration,
    /// How long after its command has failed a change may yet be stored, by the hub it was passed on to.
    pub straggling: Duration,
    /// The commands since the last fault, for the report of a failure.
    pub diary: Vec<String>,
}

pub struct Record {
    pub path: Path,
    pub means: Means,
    pub intent: Intent,
    /// What it is instead if a change that was not acknowledged was stored all the same.
    pub or_else: Option<Intent>,
    /// The end of the lease, if the last change was a disable that stated one.
    pub lease_end: Option<Instant>,
    /// The probes' rule is looser than the intent until the kernel is seen to agree.
    is_unconfirmed: bool,
    was_ever_open: bool,
}

impl Operator {
    pub fn new(hub: &Hub, paths: &[(Path, Means)], visitor: Option<Visitor>) -> Self {
        let record = |(path, means): &(Path, Means)| Record {
            path: path.clone(),
            means: *means,
            intent: Intent::Closed,
            or_else: None,
            lease_end: None,
            is_unconfirmed: false,
            was_ever_open: false,
        };
        Self {
            hub: hub.host.clone(),
            visitor,
            links: paths.iter().map(record).collect(),
            asked: 0,
            acknowledged: 0,
            partial: 0,
            clock_behind: Duration::ZERO,
            straggling: Duration::ZERO,
            diary: Vec::new(),
        }
    }

    pub fn change_at_random(&mut self, link: usize, mut rng: Rng, probes: &Probes) -> Result<()> {
        let (dice, short) = (rng.u8(..6), Duration::from_secs(rng.u64(1..=3)));
        if let Some(visitor) = self.visitor.as_mut().filter(|_| rng.u8(..8) == 0) {
            return visitor.come_and_go(rng.bool()).map(|story| self.diary.push(story));
        }
        let record = &self.links[link];
        let change = match (record.intent.wanted_at(Instant::now()), dice) {
            _ if record.is_unconfirmed => return Ok(()),
            (Some(is_open), _) if !record.means.takes_lifetimes() => {
                if is_open {
                    Change::Disable
                } else {
                    Change::Add(None)
                }
            }
            (Some(false), 0) if record.was_ever_open => Change::Disable,
            (Some(false), 1 | 2) => Change::Add(Some(short)),
            (Some(false), 3) => Change::Add(Some(LONG)),
            (Some(false), _) => Change::Add(None),
            (Some(true), 0) => Change::Extend(short),
            (Some(true), 1) => Change::Extend(LONG),
            (None, 0..3) => return Ok(()),
            _ => Change::Disable,
        };
        self.change(link, change, probes).map(drop)
    }

    /// True if the hub acknowledged it.
    pub fn change(&mut self, link: usize, change: Change, probes: &Probes) -> Result<bool> {
        let record = &mut self.links[link];
        let (verb, lifetime) = match change {
            Change::Add(None) if record.means == Means::Request => ("add", Some(LONG)),
            Change::Add(lifetime) => ("add", lifetime),
            Change::Extend(lifetime) => ("extend", Some(lifetime)),
            Change::Disable => ("disable", None),
        };
        let opens = !matches!(change, Change::Disable);
        if opens {
            probes.forbid(link, None);
        }
        let asked = Instant::now();
        let (command, outcome) = record.means.carry_out(verb, &record.path, lifetime, &self.hub)?;
        let (answered_at, answered) = (Time::now(), Instant::now());
        let stored_by = if outcome.succeeded() { answered } else { answered + self.straggling };
        let intent = match lifetime {
            Some(time) => Intent::Timed { earliest: asked + time, latest: stored_by + time },
            None if opens => Intent::Open,
            None => Intent::Closed,
        };
        record.lease_end = stated_time(&outcome.stderr)
            .filter(|_| record.means == Means::Direct && !opens && !outcome.succeeded())
            .map(|end| answered + (end + self.clock_behind).since(answered_at));
        if outcome.succeeded() {
            (record.intent, record.or_else) = (intent, None);
            record.was_ever_open |= opens;
            probes.forbid(link, intent.forbidden_from(answered));
        } else {
            (record.or_else, record.is_unconfirmed) = (Some(intent), true);
            let [old, new] = [record.intent, intent].map(|it| it.forbidden_from(answered));
            // A disable that fails leaves the rule as strict as it was.
            if opens {
                probes.forbid(link, old.zip(new).map(|(old, new)| old.max(new)));
            } else if let Some(end) = record.lease_end {
                self.partial += 1;
                if old.is_none_or(|old| end < old) {
                    probes.forbid(link, Some(end));
                }
            }
        }
        self.asked += 1;
        self.acknowledged += u64::from(outcome.succeeded());
        let said = outcome.stderr.lines().next().filter(|_| !outcome.succeeded());
        self.diary.push(format!("{command} ({:.1?}): {}", answered - asked, said.unwrap_or("ok")));
        Ok(outcome.succeeded())
    }

    /// Gives a path whose last change failed, and may yet have an effect.
    pub fn wind_up(&self) -> Result<Option<&Path>> {
        for record in self.links.iter().filter(|it| it.or_else.is_some()) {
            if !record.means.wind_up(&self.hub)? {
                return Ok(Some(&record.path));
            }
        }
        Ok(None)
    }

    /// Holds the hub's Links against the record, which settles each doubt one way or the other.
    /// Gives the acknowledged changes that the hub has lost.
    pub fn audit(
        &mut self,
        stored_links: &[Link],
        listed: Instant,
        clock_behind: Duration,
    ) -> Vec<String> {
        let mut lost = Vec::new();
        for record in &mut self.links {
            let is_it = |link: &&Link| record.means.is_wanted_by(&record.path, link);
            let stored = stored_links.iter().find(is_it).map_or(Intent::Closed, |link| {
                link.expires_at.map_or(Intent::Open, |end| {
                    let (now, wall) = (Instant::now(), Time::now() - clock_behind);
                    let end = now + end.since(wall) - wall.since(end);
                    Intent::Timed { earliest: end, latest: end }
                })
            });
            let candidates = [record.or_else.take(), Some(record.intent)];
            let fitting = candidates.into_iter().flatten().filter(|it| it.admits(stored, listed));
            // Where two fit, both are over or nearly so, and the later end is the safe one to hold to.
            match fitting.max_by_key(|intent| intent.forbidden_from(listed)) {
                Some(intent) => record.intent = intent,
                None => {
                    lost.push(format!("`{}` is {stored:?}, not {:?}", record.path, record.intent));
                    (record.intent, record.is_unconfirmed) = (stored, true);
                }
            }
        }
        lost
    }

    /// The kernel has been seen to hold what the record says. A Link near its end was not judged,
    /// so it stays unconfirmed.
    pub fn confirm(&mut self, judged_at: Instant, probes: &Probes) {
        for (link, record) in self.links.iter_mut().enumerate() {
            if record.is_unconfirmed && record.intent.wanted_at(judged_at).is_some() {
                record.is_unconfirmed = false;
                probes.forbid(link, record.intent.forbidden_from(Instant::now()));
            }
        }
    }
}

impl Intent {
    /// Whether the Link must be open or must be closed; `None` around a deadline.
    pub fn wanted_at(self, now: Instant) -> Option<bool> {
        match self {
            Self::Closed => Some(false),
            Self::Open => Some(true),
            Self::Timed { latest, .. } if now > latest + TOLERANCE => Some(false),
            Self::Timed { earliest, .. } => (now + LONG / 2 < earliest).then_some(true),
        }
    }

    fn forbidden_from(self, acknowledged: Instant) -> Option<Instant> {
        match self {
            Self::Closed => Some(acknowledged),
            Self::Open => None,
            Self::Timed { latest, .. } => Some(latest + TOLERANCE),
        }
    }

    fn admits(self, stored: Self, listed: Instant) -> bool {
        match (self, stored) {
            (Self::Timed { earliest, .. }, Self::Closed) => {
                earliest < listed + ROUNDING + CLOCK_SLACK
            }
            (Self::Timed { earliest, latest }, Self::Timed { earliest: end, .. }) => {
                (earliest - CLOCK_SLACK..latest + CLOCK_SLACK).contains(&end)
            }
            _ => self == stored,
        }
    }
}

/// The time in a message that says when a lease ends.
fn stated_time(message: &str) -> Option<Time> {
    let mut words = message.split_whitespace().filter(|_| message.contains("lease"));
    words.find_map(|word| word.trim_matches(|it: char| !it.is_ascii_alphanumeric()).parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timed_link_that_is_gone_is_lost_unless_its_end_is_within_rounding() {
        let now = Instant::now();
        let may_be_gone = [400, 700].map(|left| {
            let end = now + Duration::from_millis(left);
            Intent::Timed { earliest: end, latest: end }.admits(Intent::Closed, now)
        });
        assert_eq!(may_be_gone, [true, false]);
    }
}
