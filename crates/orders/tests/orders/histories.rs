//! Random histories, with lost answers, late ones, restarts of control and an operator who meddles.
//! The invariants are held against the log alone.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use smm_api::*;
use smm_orders::Board;
use smm_orders::log::{Entry, Move, Transition, replay};

use crate::world::*;

fn random_order(rng: &mut Rng, id: u64) -> Order {
    let nodes: String = (0..rng.usize(1..4))
        .map(|_| rng.char('a'..='e'))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    if rng.u8(..3) == 0 {
        return apply(
            id,
            &nodes,
            "layers: {x: {}, y: {needs: x}, w: {after: y}}\nenable: [y, w]",
            rng.u32(1..3),
        );
    }
    let mut pick = |words: &[&'static str]| words[rng.usize(..words.len())];
    let tasks = ["drain", "stop", "check-port", "reopen"];
    let stages = tasks.map(|task| {
        format!(
            "{{task: {task}, mode: {}, retries: {}}}",
            pick(&["serial", "parallel"]),
            pick(&["0", "1", "manual"])
        )
    });
    let (size, pause, rollback) =
        (pick(&["1", "2"]), pick(&["none", "5s", "manual"]), pick(&["true", "false"]));
    restart(
        id,
        &nodes,
        &format!(
            "{{batch_size: {size}, pause: {pause}, rollback: {rollback}, stages: [{}]}}",
            stages.join(", ")
        ),
    )
}

fn history(seed: u64) -> (Board, Vec<(u64, Entry)>) {
    let mut rng = Rng::with_seed(seed);
    let mut board = board((1..=3).map(|id| random_order(&mut rng, id)).collect::<Vec<_>>());
    let (mut log, mut claims, mut now) = (Vec::new(), Vec::<TaskClaim>::new(), 0);
    for turn in 0..400 {
        let (is_calm, id) = (turn >= 200, rng.u64(1..=3));
        match rng.u8(..20) {
            _ if is_calm => {
                for id in 1..=3 {
                    board.steer(id, Steer::Retry, None, "op", at(now));
                    board.steer(id, Steer::Continue, None, "op", at(now));
                }
                board.tick(at(now));
                board.claim(at(now), |_| true);
                for claim in Vec::from_iter(board.running().into_iter().map(|it| it.0)) {
                    board.report(&report(claim, TaskOutcome::Done), at(now));
                }
            }
            0..6 => {
                let node = rng.char('a'..='e').to_string();
                claims.extend(
                    board
                        .claim(at(now), |task| task.node.as_str() <= &*node)
                        .iter()
                        .map(|it| it.claim),
                );
            }
            6..15 if !claims.is_empty() => {
                let claim = claims[claims.len() - 1 - rng.usize(..claims.len().min(4))];
                let outcome =
                    [TaskOutcome::Failed, TaskOutcome::Unknown].get(rng.usize(..14)).copied();
                let is_newest =
                    board.task((claim.order, claim.task)).progress.claims == claim.claim;
                let taken =
                    board.report(&report(claim, outcome.unwrap_or(TaskOutcome::Done)), at(now));
                assert!(is_newest || !taken, "seed {seed}: an old holder was heard");
            }
            15..18 => {
                now += rng.i64(1..12);
                claims.last().inspect(|claim| _ = board.renew(**claim, at(now)));
                board.tick(at(now));
            }
            18 => {
                let commands = [
                    Steer::Abort,
                    Steer::Rollback,
                    Steer::Skip,
                    Steer::Continue,
                    Steer::Continue,
                    Steer::Retry,
                ];
                board.steer(id, commands[rng.usize(..12).min(5)], None, "op", at(now));
            }
            _ if turn > 0 => board = Board::new(board.orders().values().cloned(), LEASE),
            _ => {}
        }
        log.extend(board.take_log().into_iter().map(|(id, entry, _)| (id, entry)));
    }
    (board, log)
}

fn has_ended(order: &Order, stage: usize) -> bool {
    order.tasks.iter().all(|task| task.stage != stage || task.progress.state.is_over())
        && order.stages[stage].needs.iter().all(|needed| has_ended(order, *needed))
}

/// The nodes of a batch that has begun and not ended.
fn leased(order: &Order) -> BTreeSet<String> {
    let tasks =
        || order.tasks.iter().filter(|task| order.stages[task.stage].batch == order.head.batch);
    let is_under_way =
        tasks().any(|it| it.progress.claims > 0) && tasks().any(|it| !it.progress.state.is_over());
    let target = |task: &Task| {
        matches!(task.action, Action::Open { .. } | Action::Close { .. }).then(|| "z".into())
    };
    tasks()
        .filter(|_| is_under_way)
        .flat_map(|task| target(task).into_iter().chain([task.node.to_string()]))
        .collect()
}

#[test]
fn order_and_leases_hold_in_every_history_and_the_log_rebuilds_the_state() {
    let mut seen = BTreeSet::new();
    for seed in 0..150 {
        let (board, log) = history(seed);
        let mut orders: BTreeMap<u64, Order> = BTreeMap::new();
        for (id, entry) in &log {
            if let Transition::Created(order) = &entry.transition {
                orders.insert(*id, (**order).clone());
            }
            let order = orders.get_mut(id).unwrap();
            if let Transition::Task(at, step) = entry.transition {
                let (task, stage) = (&order.tasks[at], &order.stages[order.tasks[at].stage]);
                assert!(!task.progress.state.is_over(), "seed {seed}: a finished task moved");
                if step == Move::Claimed {
                    let earlier = order.tasks[..at].iter().filter(|it| {
                        order.stages[it.stage].batch < stage.batch
                            || (stage.serial && it.stage == task.stage)
                    });
                    assert!(
                        earlier.into_iter().all(|it| it.progress.state.is_over()),
                        "seed {seed}"
                    );
                    assert!(
                        stage.needs.iter().all(|needed| has_ended(order, *needed)),
                        "seed {seed}"
                    );
                    let mut own = order.tasks.iter().filter(|it| it.node == task.node);
                    assert!(own.all(|it| it.progress.state != TaskState::Running), "seed {seed}");
                }
                seen.insert(format!("{step:?}"));
            }
            entry.apply(order);
            let all: Vec<String> = orders.values().flat_map(leased).collect();
            assert_eq!(
                all.len(),
                BTreeSet::from_iter(&all).len(),
                "seed {seed}: two orders on one node"
            );
        }
        for (id, order) in board.orders() {
            assert!(order.head.state.is_over(), "seed {seed}: {id} never ended");
            let own = Vec::from_iter(log.iter().filter(|it| it.0 == *id).map(|it| it.1.clone()));
            assert_eq!(replay(&own).as_ref(), Some(order), "seed {seed}");
        }
    }
    assert_eq!(seen.len(), 10, "some kind of move never came up: {seen:?}");
}
