//! The file's own `tests`. A tag in one stands for any node that has it, now or later.

use std::collections::BTreeMap;

use smm_model::access::{Fleet, Pattern, Permit, Rules, Selector};
use smm_model::{LinkKey, Service};

use crate::entries::Test;
use crate::file::Policy;
use crate::yaml::{Fault, Place};

const MAX_SHARED: usize = 1000;

impl Policy {
    pub fn count_tests(&self) -> usize {
        self.tests.len()
    }

    /// Whether the nodes' tags may decide a test.
    pub fn tests_need_fleet(&self) -> bool {
        let entries = self
            .patterns
            .keys()
            .chain(self.standing.never.keys())
            .flat_map(|it| [&it.source, &it.target]);
        let tested = self.tests.iter().flat_map(|it| it.paths.ends().map(|(end, _)| end));
        !self.tests.is_empty() && entries.chain(tested).any(|end| end.tag().is_some())
    }

    /// A fault for each test that fails. With no hub to ask, a node may have any tag or none.
    pub fn failed_tests(&self, fleet: Option<&Fleet>) -> Vec<Fault> {
        let nobody = Fleet::default();
        let failure = |Test { paths, allows }: &Test| {
            let mut tested = paths.patterns().filter_map(|path| self.present(path));
            let message = match allows {
                true => tested.find_map(|path| {
                    match self
                        .standing
                        .never
                        .keys()
                        .find(|rule| fleet.unwrap_or(&nobody).meet(rule, &path))
                    {
                        Some(rule) => {
                            Some(format!("{path} should be allowed, but `never` has {rule}"))
                        }
                        None => (!self.allows(&path, fleet)).then(|| {
                            format!("{path} should be allowed, but no layer that is on has it")
                        }),
                    }
                })?,
                false => {
                    let (path, place) = tested.find_map(|path| self.first_meeting(&path, fleet))?;
                    format!("{path} should be denied, but line {} allows it", place.line)
                }
            };
            Some(paths.place.fault(message))
        };
        self.tests.iter().filter_map(failure).collect()
    }

    /// The first of these that a test says must be closed, with that test and the path that it means.
    pub(crate) fn first_denied<'a, T>(
        &self,
        open: &'a BTreeMap<LinkKey, T>,
        fleet: &Fleet,
    ) -> Option<(Place, LinkKey, &'a T)> {
        let mut denials = self.tests.iter().filter(|test| !test.allows && !open.is_empty());
        denials.find_map(|Test { paths, .. }| {
            let mut tested = paths.patterns().filter_map(|path| self.present(path));
            tested
                .find_map(|path| meeting(open, &path, fleet, |_| true).into_iter().next())
                .map(|(key, it)| (paths.place, key, it))
        })
    }

    /// As [`Self::first_denied`], for the nodes that a permit's tag or `*` will match later.
    pub(crate) fn first_denied_later<'a>(
        &self,
        permits: &'a [Permit],
        hub: &Rules,
    ) -> Option<(Place, Pattern, &'a Permit)> {
        let selecting = permits
            .iter()
            .filter_map(|it| Some((it.paths.pattern().filter(Pattern::has_selector)?, it)));
        let (selecting, fleet) = (Vec::from_iter(selecting), &hub.fleet);
        let is_open = |path: &Pattern, permit: &Permit| {
            let mut disables = hub.blocks().filter(|it| !it.suspends() && it.stops(permit));
            path.has_selector()
                && !disables.any(|it| it.paths.pattern().is_some_and(|own| fleet.holds(&own, path)))
        };
        let mut denials = self.tests.iter().filter(|test| !test.allows && !selecting.is_empty());
        denials.find_map(|Test { paths, .. }| {
            paths.patterns().filter_map(|path| self.present(path)).find_map(|path| {
                selecting.iter().find_map(|(own, permit)| {
                    shared(own, &path, fleet)
                        .into_iter()
                        .find(|it| is_open(it, permit))
                        .map(|it| (paths.place, it, *permit))
                })
            })
        })
    }

    /// For an `allow` test on a path that a `never` rule of any file covers.
    pub(crate) fn first_forbidden(&self, hub: &Rules) -> Option<Fault> {
        let rules =
            Vec::from_iter(hub.blocks().filter_map(|it| it.paths.pattern().zip(it.file.as_ref())));
        self.tests.iter().filter(|test| test.allows && !rules.is_empty()).find_map(|Test { paths, .. }| {
   paths.patterns().filter_map(|path| self.present(path)).find_map(|path| {
     let (rule, file) = rules.iter().find(|(rule, _)| hub.fleet.meet(rule, &path))?;
     Some(paths.place.fault(format!("{path} should be allowed, but the policy file {file} has the rule \"never {rule}\"")))
   })
 })
    }

    fn allows(&self, path: &Pattern, fleet: Option<&Fleet>) -> bool {
        let includes = |outer: &Selector, inner: &Selector| match fleet {
            _ if inner.is_hub() => outer.is_hub(),
            Some(fleet) => fleet.includes(outer, inner),
            None => {
                outer == inner
                    || *outer == Selector::Any
                    || (outer.tag().is_some() && inner.node().is_some())
            }
        };
        let by_selector = self
            .patterns
            .keys()
            .filter(|it| includes(&it.source, &path.source) && includes(&it.target, &path.target));
        let by_name = if path.has_selector() {
            Vec::new()
        } else {
            meeting(&self.links, path, &Fleet::default(), |_| true)
        };
        let allowed =
            by_selector.map(|it| it.service).chain(by_name.iter().map(|(key, _)| key.service()));
        path.service.without(allowed).is_empty()
    }

    /// A grant allows a path too.
    fn first_meeting(&self, path: &Pattern, known: Option<&Fleet>) -> Option<(Pattern, Place)> {
        let (nobody, is_free) =
            (Fleet::default(), |it: &Pattern| !self.standing.bars_all_of(it, known));
        let fleet = known.unwrap_or(&nobody);
        let by_name = meeting(&self.links, path, fleet, |key| is_free(&key.into()));
        let grants = self.standing.grants.iter().map(|((paths, _), it)| (paths, it.place));
        let mut others = self.patterns.iter().map(|(paths, it)| (paths, it.place)).chain(grants);
        by_name.first().map(|(key, wanted)| (key.into(), wanted.place)).or_else(|| {
            others.find_map(|(own, place)| {
                Some((shared(own, path, fleet).into_iter().find(is_free)?, place))
            })
        })
    }
}

/// The paths that an entry or a permit has in common with a tested one, as far as [`MAX_SHARED`].
fn shared(own: &Pattern, tested: &Pattern, fleet: &Fleet) -> Vec<Pattern> {
    let service = own.service.overlap(tested.service);
    let Some(service) = service.filter(|_| own.target.is_hub() || !tested.target.is_hub()) else {
        return Vec::new();
    };
    let (sources, targets) =
        (fleet.common(&own.source, &tested.source), fleet.common(&own.target, &tested.target));
    let pairs =
        sources.iter().flat_map(|source| targets.iter().map(move |target| (source, target)));
    let is_real =
        |it: &Pattern| it.link().is_none_or(|key| fleet.can_link(key.source(), key.target()));
    pairs
        .filter_map(|(source, target)| Pattern::new(source.clone(), target.clone(), service).ok())
        .filter(is_real)
        .take(MAX_SHARED)
        .collect()
}

/// What these Links have of a path. With a selector in it, the first alone.
fn meeting<'a, T>(
    links: &'a BTreeMap<LinkKey, T>,
    path: &Pattern,
    fleet: &Fleet,
    counts: impl Fn(&LinkKey) -> bool,
) -> Vec<(LinkKey, &'a T)> {
    let shared = |(key, value): (&LinkKey, &'a T)| {
        Some((key.carrying(key.service().overlap(path.service)?), value))
            .filter(|(part, _)| counts(part))
    };
    match path.link() {
        Some(key) => links
            .range(key.carrying(Service::FIRST)..=key.carrying(Service::ALL))
            .filter_map(shared)
            .collect(),
        None => {
            let is_between = |key: &LinkKey| {
                fleet.matches(&path.source, key.source())
                    && fleet.matches(&path.target, key.target())
            };
            links.iter().filter(|(key, _)| is_between(key)).filter_map(shared).take(1).collect()
        }
    }
}
