//! A hub and two agents, `a` and `b`, with the means to tell which way their traffic takes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use smm_lab::probe::{Path, Stream};
use smm_lab::{Agent, Host, Lab, Node, eventually, slowed};
use smm_model::Time;

/// Their ports on the switch.
pub const HUB: u8 = 1;
pub const TARGET: u8 = 3;
pub const SHORTEST_LEASE: Duration = Duration::from_secs(5);

const WATCH: &str = "table ip watch {
    counter seen {}
    chain a { type filter hook prerouting priority -300; iifname smm0 ip daddr != 10.77.0.1 counter name seen; }
}";

pub struct Scene {
    pub lab: Lab,
    pub source: Agent,
    pub target: Agent,
    pub a: Node,
    pub b: Node,
}

impl Scene {
    pub fn new() -> Result<Self> {
        Self::with(&[], |lab| Ok([lab.add_host("a")?, lab.add_host("b")?]))
    }

    pub fn with_short_leases() -> Result<Self> {
        Self::with_leases_of(SHORTEST_LEASE.as_secs())
    }

    pub fn with_leases_of(seconds: u64) -> Result<Self> {
        let settings = [("Control__DirectLeaseSeconds", &*seconds.to_string())];
        Self::with(&settings, |lab| Ok([lab.add_host("a")?, lab.add_host("b")?]))
    }

    /// `place` makes the hosts `a` and `b`.
    pub fn with(
        settings: &[(&'static str, &str)],
        place: impl FnOnce(&mut Lab) -> Result<[Host; 2]>,
    ) -> Result<Self> {
        let mut lab = Lab::named(settings)?;
        let [source, target] = place(&mut lab)?.map(Agent::install);
        let (mut source, mut target) = (source?, target?);
        for agent in [&mut source, &mut target] {
            agent.settings.remove("Agent__ReportSeconds");
        }
        let (a, b) = (source.enlist(&lab.hub)?, target.enlist(&lab.hub)?);
        load(&lab.hub.host, WATCH)?;
        Ok(Self { lab, source, target, a, b })
    }

    /// A direct Link from `a` to `b`, once its traffic goes that way.
    pub fn open(&self, port: u16) -> Result<Path> {
        let path = self.a.tcp(&self.b, port);
        self.allow(&path, "").map(|()| path)
    }

    #[track_caller]
    pub fn allow(&self, path: &Path, options: &str) -> Result<()> {
        self.lab.hub.smm(&format!("link add {path} --direct {options}"))?;
        self.expect_path(path, "direct").map(drop)
    }

    /// Waits until the hub gives the Link's path this way or this cause.
    #[track_caller]
    pub fn expect_path(&self, path: &Path, way_or_cause: &str) -> Result<Value> {
        let mut shown = Value::Null;
        let waited = eventually(&format!("`{path}` is {way_or_cause}"), || {
            shown = self.lab.hub.policy(path)?["path"].take();
            Ok(shown["way"] == way_or_cause || shown["cause"] == way_or_cause)
        });
        waited.with_context(|| format!("it is {shown}")).map(|_| shown)
    }

    #[track_caller]
    pub fn expect_state(&self, path: &Path, state: &str) -> Result<()> {
        eventually(&format!("`{path}` is {state}"), || {
            Ok(self.lab.hub.policy(path)?["actualState"] == state)
        })
        .map(drop)
    }

    /// How many packets between nodes have come to the hub.
    pub fn seen_by_hub(&self) -> Result<u64> {
        let listed = self.lab.hub.host.attempt("nft -j list counter ip watch seen")?.json()?;
        listed["nftables"][1]["counter"]["packets"].as_u64().context("the hub has no counter")
    }

    /// On a busy machine a stream may visit the hub, so it has several tries.
    #[track_caller]
    pub fn expect_past_hub(&self, stream: &Stream) -> Result<()> {
        self.expect_unseen(|| {
            std::thread::sleep(slowed(Duration::from_millis(200)));
            stream.expect_flowing()
        })
    }

    #[track_caller]
    pub fn expect_unseen(&self, traffic: impl Fn() -> Result<()>) -> Result<()> {
        eventually("the hub sees none of the traffic", || {
            let before = self.seen_by_hub()?;
            traffic()?;
            Ok(self.seen_by_hub()? == before)
        })
        .map(drop)
    }

    #[track_caller]
    pub fn expect_through_hub(&self, stream: &Stream) -> Result<()> {
        let before = self.seen_by_hub()?;
        eventually("the hub carries the stream", || Ok(self.seen_by_hub()? > before + 20))?;
        stream.expect_flowing()
    }

    /// Has `b` lose all that comes from `a`'s own address, or stop doing so.
    pub fn set_direct_path(&self, works: bool) -> Result<()> {
        let rule = if works { "" } else { "ip saddr 192.0.2.2 drop;" };
        load(
            &self.b.host,
            &format!(
                "table ip fault; delete table ip fault; table ip fault {{ chain a {{ type filter hook input priority 0; {rule} }}; }}"
            ),
        )
    }

    /// Has `a`'s root send all of its traffic into `smm1`, and take all that comes from there.
    pub fn turn_source_hostile(&mut self) -> Result<()> {
        turn_hostile(&mut self.source, &self.b)
    }
}

pub fn turn_hostile(agent: &mut Agent, peer: &Node) -> Result<()> {
    agent.kill();
    agent
        .host
        .sh(&format!(
            "ip xfrm policy flush; ip route add {} dev smm1; nft flush ruleset",
            peer.address
        ))
        .map(drop)
}

pub fn load(host: &Host, ruleset: &str) -> Result<()> {
    host.feed(Host::command("nft").args(["-f", "-"]), ruleset)?.success().map(drop)
}

/// The moment of the last date in a message.
pub fn stated_end(said: &str) -> Result<Instant> {
    let word =
        |text: &str| Time::from_typed(text.trim_end_matches(|it: char| it.is_ascii_punctuation()));
    let end = said.split_whitespace().filter(|it| it.contains('T')).filter_map(word).next_back();
    Ok(Instant::now() + end.with_context(|| format!("no time in {said}"))?.since(Time::now()))
}

/// Fails unless the stream goes on until shortly before the moment, and no further.
#[track_caller]
pub fn expect_end_at(stream: &Stream, end: Instant, early: Duration) -> Result<()> {
    stream.expect_cut_since(end)?;
    let short = end.saturating_duration_since(stream.last_delivered()?);
    ensure!(short <= early, "`{}` ended {short:?} early", stream.path);
    Ok(())
}
