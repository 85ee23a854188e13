use std::time::Duration;

use smm_api::*;
use smm_model::{Invalid, LinkKey, NodeId, Time};
use smm_orders::Board;
use smm_orders::compose::{self, Work};
use smm_orders::template::{Purpose, Template};

pub const LEASE: Duration = Duration::from_secs(10);

pub fn at(seconds: i64) -> Time {
    Time::from_millis(seconds * 1000)
}

pub fn restart(id: u64, nodes: &str, template: &str) -> Order {
    let nodes = nodes.chars().map(|name| name.to_string().parse().unwrap()).collect();
    try_restart(id, nodes, 1, template).unwrap()
}

/// Each node has this many ports to check, from 80 up.
pub fn try_restart(
    id: u64,
    nodes: Vec<NodeId>,
    ports: i64,
    template: &str,
) -> Result<Order, Invalid> {
    let ports = Vec::from_iter((80..80 + ports).map(|port| port.try_into().unwrap()));
    let ports = Vec::from_iter(nodes.iter().map(|node| (node.clone(), ports.clone())));
    let asked = RollRestart {
        unit: "app".parse().unwrap(),
        nodes: nodes.iter().map(Into::into).collect(),
        ports: Vec::new(),
        url: None,
        grace_seconds: None,
        rollout: Rollout::default(),
        reason: None,
        idempotency_key: Default::default(),
    };
    let template = Template::read(Some(template), Purpose::Restart).unwrap();
    compose::order(&template, &asked.rollout, Work::Restart(&asked, &ports), id, "op", at(0))
}

/// Each source opens a checked Link for each layer of the file, and closes an old one.
pub fn apply(id: u64, sources: &str, file: &str, batches: u32) -> Order {
    let layers = smm_policy::Policy::read(file).unwrap().layers;
    let mut steps = Vec::new();
    for source in sources.chars() {
        let key = |port| LinkKey::from_comment(&format!("smm:{source}:z:tcp:{port}")).unwrap();
        for (port, layer) in (1..).zip(&layers) {
            steps.push(PlanStep {
                kept_by: None,
                action: PlanAction::Open,
                layer: layer.name.clone(),
                link: key(port),
                check: Some(LinkCheck::Port),
            });
        }
        steps.push(PlanStep {
            kept_by: None,
            action: PlanAction::Close,
            layer: "old".into(),
            link: key(99),
            check: None,
        });
    }
    let plan = Plan { layers, steps, ..Plan::default() };
    let (template, asked) = (
        Template::read(None, Purpose::Apply).unwrap(),
        Rollout { batches: Some(batches), ..Rollout::default() },
    );
    compose::order(&template, &asked, Work::Apply(&plan, 1), id, "op", at(0)).unwrap()
}

pub fn board(orders: impl IntoIterator<Item = Order>) -> Board {
    let mut board = Board::new([], LEASE);
    orders.into_iter().for_each(|order| board.create(order, ""));
    board
}

pub fn report(claim: TaskClaim, outcome: TaskOutcome) -> TaskReport {
    TaskReport { claim, outcome, note: String::new() }
}

/// Runs what can run, failing the tasks named, and gives each wave of tasks.
pub fn play(board: &mut Board, failing: &[&str]) -> Vec<String> {
    let mut waves = Vec::new();
    loop {
        let mut wave = Vec::new();
        for Assignment { claim, .. } in board.claim(at(0), |_| true) {
            let task = board.task((claim.order, claim.task));
            let name =
                format!("{} {}", board.orders()[&claim.order].stages[task.stage].name, task.node);
            let outcome =
                if failing.contains(&&*name) { TaskOutcome::Failed } else { TaskOutcome::Done };
            board.report(&report(claim, outcome), at(0));
            wave.push(name);
        }
        if wave.is_empty() {
            return waves;
        }
        waves.push(wave.join(", "));
    }
}
