//! The options that give rights and their scope.

use std::collections::BTreeSet;

use clap::Args;
use smm_client::terminal::lifetime::Lifetime;
use smm_model::access::{Right, Scope, ScopedRights, Selector};
use smm_model::typed_service::TypedService;
use smm_model::{Invalid, Service};
use strum::VariantArray;

use crate::filters::one_of;

#[derive(Args)]
#[command(next_help_heading = "Rights")]
pub struct RightsOptions {
    /// Only these rights, with commas between them
    #[arg(long, value_name = "RIGHTS", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = one_of(Right::VARIANTS))]
    may: Vec<Right>,
    /// Only for Links from these nodes or tags, with commas between them
    #[arg(long, value_name = "NODES", value_delimiter = ',', requires = "may")]
    from: Vec<Selector>,
    /// Only for Links to these nodes or tags
    #[arg(long, value_name = "NODES", value_delimiter = ',', requires = "may")]
    to: Vec<Selector>,
    /// Only for these ports, such as 22,8000-8100; give it again for 53/udp or ping
    #[arg(long, visible_alias = "ports", value_name = "PORTS", requires = "may")]
    port: Vec<TypedService>,
    /// The longest that it may open a Link for
    #[arg(long, value_name = "DURATION", requires = "may")]
    max: Option<Lifetime>,
}

impl RightsOptions {
    /// `None` without `--may`.
    pub fn read(self) -> Result<Option<ScopedRights>, Invalid> {
        let services = self.port.iter().map(|typed| typed.services(false));
        let services = services.collect::<Result<Vec<_>, _>>()?.concat();
        let (any, ports) = (Scope::default(), Service::ALL.without(Service::ALL.without(services)));
        let scope = Scope {
            from: or_any(self.from, any.from),
            to: or_any(self.to, any.to),
            ports: if ports.iter().copied().eq(Service::ALL.parts()) {
                any.ports
            } else {
                or_any(ports, any.ports)
            },
            max_seconds: self.max.map(Lifetime::seconds),
        };
        Ok((!self.may.is_empty())
            .then(|| ScopedRights { may: self.may.into_iter().collect(), scope }))
    }
}

fn or_any<T: Ord>(given: Vec<T>, any: BTreeSet<T>) -> BTreeSet<T> {
    if given.is_empty() { any } else { given.into_iter().collect() }
}
