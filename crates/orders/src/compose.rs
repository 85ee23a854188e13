//! Makes an order's stages and tasks from a template and the work in hand.

use std::collections::{BTreeMap, BTreeSet};

use smm_api::{
    Action, LinkCheck, Order, OrderHead, OrderState, Pause, Plan, PlanAction, PlanStep, Probe,
    RollRestart, Rollout, Stage, Task, TaskProgress,
};
use smm_model::{Invalid, LinkKey, NodeId, Port, Time};

use crate::template::{Kind, SECONDS, Step, Template};

const MAX_TASKS: usize = 20_000;
const MAX_PROBES: usize = 100_000;

#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// With the number of its revision.
    Apply(&'a Plan, u64),
    /// With its nodes in order, and the ports to check on each.
    Restart(&'a RollRestart, &'a [(NodeId, Vec<Port>)]),
}

struct Draft<'a> {
    work: Work<'a>,
    asked: &'a Rollout,
    /// Each source's steps.
    steps: BTreeMap<&'a NodeId, Vec<&'a PlanStep>>,
    /// Those that the order names as the nodes' own.
    drained_ports: Vec<Port>,
    batch: u32,
    stages: Vec<Stage>,
    tasks: Vec<Task>,
    probes: usize,
}

pub fn order(
    template: &Template,
    asked: &Rollout,
    work: Work<'_>,
    id: u64,
    by: &str,
    now: Time,
) -> Result<Order, Invalid> {
    let mut draft = Draft {
        work,
        asked,
        steps: BTreeMap::new(),
        drained_ports: named_ports(template, work),
        batch: 0,
        stages: Vec::new(),
        tasks: Vec::new(),
        probes: 0,
    };
    let pause = asked.pause.or(template.defaults.pause).unwrap_or_default();
    let mut spans = Vec::from_iter(asked.check_seconds);
    spans.extend(if let Pause::Seconds(seconds) = pause { Some(seconds) } else { None });
    let (title, revision, nodes): (_, _, Vec<&NodeId>) = match work {
        Work::Apply(plan, revision) => {
            for step in plan.steps.iter().filter(|step| step.action != PlanAction::Adopt) {
                draft.steps.entry(step.link.source()).or_default().push(step);
            }
            // The sources of the layers that others need go first, and those that only close go last.
            let places = BTreeMap::from_iter(plan.layers.iter().map(|layer| &layer.name).zip(0..));
            let mut sources = Vec::from_iter(draft.steps.keys().copied());
            sources.sort_by_cached_key(|source| {
                let opening =
                    draft.steps[source].iter().filter(|it| it.action != PlanAction::Close);
                opening.map(|it| places[&it.layer]).max().unwrap_or(usize::MAX)
            });
            (format!("apply revision {revision}"), Some(revision), sources)
        }
        Work::Restart(restart, nodes) => {
            spans.extend(restart.grace_seconds);

            (
                format!("restart {}", restart.unit),
                None,
                nodes.iter().map(|(node, _)| node).collect(),
            )
        }
    };
    if spans.iter().any(|span| !SECONDS.contains(span)) {
        return Err(Invalid("a pause, a timeout or a grace time is from 1 s to 24 h".into()));
    }
    let sizing =
        if asked.batches.or(asked.batch_size).is_some() { asked } else { &template.defaults };
    for nodes in batches(&nodes, sizing)? {
        draft.batch(&template.stages, nodes)?;
    }
    let head = OrderHead {
        id,
        title,
        state: OrderState::Running,
        note: String::new(),
        version: 0,
        batch: 1,
        batches: draft.batch,
        resumes_at: None,
        deadline: None,
        pause,
        max_failures: asked.max_failures.or(template.defaults.max_failures),
        rolls_back: asked.rollback.or(template.defaults.rollback).unwrap_or(revision.is_some()),
        revision,
        created_by: by.into(),
        created_at: now,
        updated_at: now,
    };
    Ok(Order { head, stages: draft.stages, tasks: draft.tasks })
}

fn named_ports(template: &Template, work: Work<'_>) -> Vec<Port> {
    let asked = if let Work::Restart(restart, _) = work { &restart.ports[..] } else { &[] };
    let own = template.stages.iter().filter(|step| step.target.is_none());
    let ports = own.filter_map(|step| step.port).chain(asked.iter().copied());
    BTreeSet::from_iter(ports).into_iter().collect()
}

/// By count, the smaller ones come first.
fn batches<'a, T>(nodes: &'a [T], sizing: &Rollout) -> Result<Vec<&'a [T]>, Invalid> {
    match (sizing.batches, sizing.batch_size) {
        _ if nodes.is_empty() => Err(Invalid("an order needs a node".into())),
        (Some(_), Some(_)) => {
            Err(Invalid("give a number of batches or their size, not both".into()))
        }
        (Some(0), _) | (_, Some(0)) => Err(Invalid("batches and their size are 1 or more".into())),
        (_, Some(size)) => Ok(nodes.chunks(size as usize).collect()),
        (count, None) => {
            let count = nodes.len().min(count.unwrap_or(1) as usize);
            Ok((0..count)
                .map(|n| &nodes[n * nodes.len() / count..(n + 1) * nodes.len() / count])
                .collect())
        }
    }
}

impl Draft<'_> {
    fn batch(&mut self, template: &[Step], nodes: &[&NodeId]) -> Result<(), Invalid> {
        self.batch += 1;
        // The stages that the next must wait for.
        let mut last = Vec::new();
        for run in template.chunk_by(|_, next| next.kind == Kind::Check) {
            let (Kind::Open, Work::Apply(plan, _)) = (run[0].kind, self.work) else {
                last = self.stage(&run[0], None, nodes, last, Vec::new())?;
                continue;
            };
            let mut ends: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
            for layer in &plan.layers {
                let of = |names: &[String]| {
                    BTreeSet::from_iter(names.iter().flat_map(|it| ends[it].clone()))
                };
                let mut end = Vec::from_iter(&of(&layer.needs) | &last.iter().copied().collect());
                let after = Vec::from_iter(of(&layer.after));
                for step in run {
                    end = self.stage(step, Some(&layer.name), nodes, end, after.clone())?;
                }
                ends.insert(&layer.name, end);
            }
            last =
                BTreeSet::from_iter(ends.into_values().flatten().chain(last)).into_iter().collect();
        }
        Ok(())
    }

    /// Gives what a stage after it must wait for. One with no task is left out.
    fn stage(
        &mut self,
        step: &Step,
        layer: Option<&str>,
        nodes: &[&NodeId],
        needs: Vec<usize>,
        after: Vec<usize>,
    ) -> Result<Vec<usize>, Invalid> {
        let (stage, before) = (self.stages.len(), self.tasks.len());
        for node in nodes {
            let Some(action) = self.action(step, layer, node)? else { continue };
            if let Action::Check { probes, .. } = &action {
                self.probes += probes.len();
            }
            let (node, progress) = ((*node).clone(), TaskProgress::default());
            self.tasks.push(Task { stage, node, action, progress });
            if self.tasks.len() > MAX_TASKS || self.probes > MAX_PROBES {
                return Err(Invalid(format!(
                    "an order has at most {MAX_TASKS} tasks, which check at most {MAX_PROBES} ports"
                )));
            }
        }
        if self.tasks.len() == before {
            return Ok(needs);
        }
        let is_check = matches!(step.kind, Kind::Check | Kind::CheckPort | Kind::CheckUrl);
        let layer = layer.filter(|layer| *layer != smm_policy::TOP_LAYER);
        self.stages.push(Stage {
            batch: self.batch,
            name: layer.map_or(step.name.clone(), |layer| format!("{} {layer}", step.name)),
            serial: step.serial,
            timeout_seconds: self.asked.check_seconds.filter(|_| is_check).unwrap_or(step.timeout),
            retries: step.retries,
            needs,
            after,
        });
        Ok(vec![stage])
    }

    fn action(
        &self,
        step: &Step,
        layer: Option<&str>,
        node: &NodeId,
    ) -> Result<Option<Action>, Invalid> {
        let (restart, own_ports) = match self.work {
            Work::Restart(restart, ports) => (
                Some(restart),
                ports
                    .iter()
                    .find(|(own, _)| own == node)
                    .map(|(_, it)| it.clone())
                    .unwrap_or_default(),
            ),
            Work::Apply(..) => (None, Vec::new()),
        };
        let planned = |action| {
            let steps = self.steps.get(node).into_iter().flatten();
            steps.filter(move |it| {
                it.action == action && layer.is_none_or(|layer| it.layer == layer)
            })
        };
        let links = |action| {
            Some(planned(action).map(|it| it.link.clone()).collect::<Vec<LinkKey>>())
                .filter(|it| !it.is_empty())
        };
        let check = |probes: Vec<Probe>| {
            (!probes.is_empty()).then_some(Action::Check { probes, error_seconds: step.errors })
        };
        let ports = step.port.map_or(own_ports, |port| vec![port]);
        let probe =
            |port, path| Probe { target: step.target.clone().unwrap_or(node.clone()), port, path };
        Ok(match step.kind {
            Kind::Open => links(PlanAction::Open).map(|links| Action::Open { links }),
            Kind::Close => links(PlanAction::Close).map(|links| Action::Close { links }),
            Kind::Check => check(
                planned(PlanAction::Open)
                    .chain(planned(PlanAction::Check))
                    .filter_map(|it| link_probe(it))
                    .collect(),
            ),
            Kind::Drain => Some(Action::Drain {
                grace_seconds: restart.and_then(|it| it.grace_seconds).unwrap_or(step.grace),
                ports: self.drained_ports.clone(),
            }),
            Kind::Reopen => Some(Action::Reopen),
            Kind::Unit(verb) => step
                .unit
                .clone()
                .or(restart.map(|it| it.unit.clone()))
                .map(|unit| Action::Unit { verb, unit }),
            Kind::CheckPort => check(ports.into_iter().map(|port| probe(port, None)).collect()),
            Kind::CheckUrl => {
                match (step.url.clone().or(restart.and_then(|it| it.url.clone())), &ports[..]) {
                    (None, _) => None,
                    (path, [port]) => check(vec![probe(*port, path)]),
                    (_, ports) => {
                        let count = ports.len();
                        return Err(Invalid(format!(
                            "a URL check needs one port, and {node} has {count}; name it with --port"
                        )));
                    }
                }
            }
        })
    }
}

fn link_probe(PlanStep { link, check, .. }: &PlanStep) -> Option<Probe> {
    let path = match check.as_ref()? {
        LinkCheck::Port => None,
        LinkCheck::Url(path) => Some(path.clone()),
    };
    Some(Probe { target: link.target().clone(), port: link.port().single()?, path })
}
