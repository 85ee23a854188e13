//! How a range of ports is written in the kernel's two interval sets.

use std::fmt;

use smm_model::helper::Range;
use smm_model::{LinkKey, PortRange, Service, Time};

use super::flow::Flow;

pub const WIDE: &str = "wide";
pub const DRAINING: &str = "draining";

/// The key of an element of either set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RangeSlot {
    pub is_in_draining: bool,
    /// The lowest and the highest. `None` is nft's `*`.
    pub bounds: Option<(Flow, Flow)>,
}

impl RangeSlot {
    pub fn set(self) -> &'static str {
        if self.is_in_draining { DRAINING } else { WIDE }
    }

    /// `None` if no piece of this Link looks like that.
    pub fn as_range_of(self, key: &LinkKey, deadline: Option<Time>) -> Option<Range> {
        let (low, high) = self.bounds?;
        let service = match low.service() {
            Some((protocol, _)) => {
                Service::new(protocol, PortRange::new(low.port, high.port)?).ok()?
            }
            None => Service::PING,
        };
        let range =
            Range { service, is_in_draining: self.is_in_draining, path: low.path, deadline };
        (key.service().is_wide() && key.service().contains(service) && Self::from(&range) == self)
            .then_some(range)
    }
}

impl From<&Range> for RangeSlot {
    fn from(&Range { service, is_in_draining, path, .. }: &Range) -> Self {
        let low = Flow::first_of(service, path);
        Self {
            is_in_draining,
            bounds: Some((low, Flow { port: low.port.max(service.port().last()), ..low })),
        }
    }
}

impl fmt::Display for RangeSlot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(ends) = self.bounds else { return f.write_str("*") };
        let [low, high] = [ends.0, ends.1].map(|it| {
            [
                it.path.from.to_string(),
                it.path.to.to_string(),
                it.protocol.to_string(),
                it.port.to_string(),
            ]
        });
        let field =
            |(low, high): (String, String)| if low == high { low } else { format!("{low}-{high}") };
        f.write_str(&Vec::from_iter(low.into_iter().zip(high).map(field)).join(" . "))
    }
}
