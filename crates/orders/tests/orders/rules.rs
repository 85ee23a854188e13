use smm_api::{Action, OrderState, Steer, TaskOutcome};
use smm_orders::Board;
use smm_orders::template::{Purpose, Template};

use crate::world::*;

fn state(board: &Board) -> OrderState {
    board.orders()[&1].head.state
}

#[test]
fn a_failed_check_undoes_each_batch_in_reverse() {
    let mut board = board([apply(1, "abc", "layers: {db: {}}\nenable: db", 3)]);
    let undone =
        ["undo open db of batch 2 b", "undo close of batch 1 a", "undo open db of batch 1 a"];
    let done = ["open db a", "check db a", "close a", "open db b", "check db b"];
    assert_eq!(play(&mut board, &["check db b"]), [&done[..], &undone].concat());
    assert_eq!(state(&board), OrderState::RolledBack);
}

#[test]
fn an_apply_that_succeeds_without_a_node_still_closes_what_that_node_dropped() {
    let mut order = apply(1, "ab", "layers: {db: {}}\nenable: db", 2);
    order.head.max_failures = Some(1);
    let mut board = board([order]);
    let waves = play(&mut board, &["check db a"]);
    assert_eq!(waves[waves.len() - 2..], ["close b", "close on failed nodes a"]);
    assert_eq!(board.orders()[&1].head.note, "but not on a");
    assert_eq!(state(&board), OrderState::Succeeded);
}

#[test]
fn an_apply_whose_closing_is_not_confirmed_does_not_succeed() {
    let mut order = apply(1, "ab", "layers: {db: {}}\nenable: db", 1);
    (order.head.max_failures, order.head.rolls_back) = (Some(1), false);
    let mut board = board([order]);
    play(&mut board, &["close a"]);
    assert_eq!(state(&board), OrderState::Failed);
}

#[test]
fn an_aborted_apply_says_what_it_did_not_close() {
    let mut board = board([apply(1, "ab", "layers: {db: {}}\nenable: db", 2)]);
    board.steer(1, Steer::Abort, None, "op", at(0));
    let note = &board.orders()[&1].head.note;
    assert!(note.contains("did not close 2 Links") && note.contains("--revision 1`"), "{note}");
}

#[test]
fn a_rollback_that_waits_gives_up_at_its_deadline_and_says_what_is_left() {
    let template =
        "stages: [{task: drain, timeout: 7s}, {task: stop, retries: manual}, {task: reopen}]";
    let mut board = board([restart(1, "a", template), restart(2, "a", template)]);
    let drain = board.claim(at(0), |_| true).remove(0);
    board.report(&report(drain.claim, TaskOutcome::Done), at(0));
    board.steer(1, Steer::Abort, None, "op", at(0));
    play(&mut board, &["stop a"]);
    board.steer(1, Steer::Rollback, None, "op", at(0));
    assert_eq!(board.orders()[&1].head.deadline, Some(at(30)));
    board.tick(at(30));
    assert_eq!(state(&board), OrderState::RollingBack);
    board.tick(at(31));
    let head = &board.orders()[&1].head;
    assert_eq!((head.state, head.deadline), (OrderState::Failed, None));
    assert!(head.note.contains("left: undo drain of batch 1 on a;"), "{}", head.note);
}

#[test]
fn an_order_that_is_paused_midway_keeps_its_nodes_and_goes_on_from_there() {
    let template = "stages: [{task: stop}, {task: start}]";
    let mut board =
        board([restart(1, "a", template), restart(2, "a", "stages: [{task: restart}]")]);
    let stop = board.claim(at(0), |_| true).remove(0);
    assert!(board.pause(1, "why", "op", at(0)) && !board.pause(1, "why", "op", at(0)));
    assert!(board.report(&report(stop.claim, TaskOutcome::Done), at(0)));
    assert_eq!(board.offers(), []);
    board.steer(1, Steer::Continue, None, "op", at(0));
    assert_eq!(play(&mut board, &[]), ["start a", "restart a"]);
}

#[test]
fn a_drain_takes_the_ports_that_the_template_checks_on_the_node_itself() {
    let checks = "{task: check-port, port: 8080}, {task: check-port, target: db, port: 5432}";
    let order = restart(1, "a", &format!("stages: [{{task: drain}}, {checks}, {{task: reopen}}]"));
    let ports = vec!["8080".parse().unwrap()];
    assert_eq!(order.tasks[0].action, Action::Drain { grace_seconds: 10, ports });
}

#[test]
fn needs_blocks_a_layer_and_after_only_puts_it_second() {
    for (key, offered) in [("needs", 0), ("after", 1)] {
        let file = format!("layers: {{x: {{}}, y: {{{key}: x}}}}\nenable: [x, y]");
        let mut board = board([apply(1, "ab", &file, 1)]);
        // a finishes opening x, while b is slow to.
        let first = board.claim(at(0), |_| true);
        assert!(first.iter().all(|it| board.task((1, it.claim.task)).stage == 0));
        board.report(&report(first[0].claim, TaskOutcome::Done), at(0));
        assert_eq!(board.offers().len(), offered, "{key}");
    }
}

#[test]
fn a_parallel_stage_loses_only_the_node_and_a_serial_one_the_order() {
    let all = "restart a, restart b, restart c";
    for (rules, mode, failing, waves, end) in [
        (
            "",
            "parallel",
            &["restart b"][..],
            &[all, "check-port a, check-port c"][..],
            OrderState::Failed,
        ),
        ("", "parallel", &["restart a", "restart b", "restart c"], &[all], OrderState::Failed),
        ("max_failures: 1", "parallel", &["restart a", "restart b"], &[all], OrderState::Failed),
        (
            "batch_size: 1\nmax_failures: 2",
            "parallel",
            &["restart a", "restart b"],
            &["restart a", "restart b", "restart c", "check-port c"],
            OrderState::Failed,
        ),
        ("", "serial", &["restart b"], &["restart a", "restart b"], OrderState::Failed),
    ] {
        let template =
            format!("{rules}\nstages: [{{task: restart, mode: {mode}}}, {{task: check-port}}]");
        let mut board = board([restart(1, "abc", &template)]);
        assert_eq!(play(&mut board, failing), waves);
        assert_eq!(state(&board), end, "{template}");
    }
}

#[test]
fn retries_skips_and_pauses_wait_for_what_they_say() {
    let stages = "stages: [{task: restart, retries: 2}, {task: check-port, retries: manual}]";
    let mut retried = board([restart(1, "a", stages)]);
    assert_eq!(play(&mut retried, &["restart a"]), ["restart a"; 3]);

    let mut board = board([restart(1, "abc", &format!("batch_size: 1\npause: 1m\n{stages}"))]);
    let steer = |board: &mut Board, command| board.steer(1, command, None, "op", at(0));
    assert_eq!(play(&mut board, &["check-port a"]), ["restart a", "check-port a"]);
    assert!(!steer(&mut board, Steer::Continue) && steer(&mut board, Steer::Retry));
    assert_eq!(play(&mut board, &["check-port a"]), ["check-port a"]);
    assert!(steer(&mut board, Steer::Skip));
    board.tick(at(59));
    assert_eq!((state(&board), board.offers().len()), (OrderState::Paused, 0));
    board.tick(at(60));
    assert!(!steer(&mut board, Steer::Skip), "a restart is no check");
    assert_eq!(play(&mut board, &[]), ["restart b", "check-port b"]);
    assert!(steer(&mut board, Steer::Continue));
    assert_eq!((play(&mut board, &[]).len(), state(&board)), (2, OrderState::Succeeded));
}

#[test]
fn only_a_reported_failure_makes_a_new_run() {
    let mut board = board([restart(1, "a", "stages: [{task: restart, timeout: 30s, retries: 3}]")]);
    let first = board.claim(at(0), |_| true).remove(0);
    assert!(board.renew(first.claim, at(9)));
    board.tick(at(18));
    assert_eq!(board.offers(), []);
    board.tick(at(20));
    let after_lease = board.claim(at(20), |_| true).remove(0);
    assert!(!board.report(&report(first.claim, TaskOutcome::Failed), at(20)));
    assert_eq!(board.task((1, 0)).progress.errors, 0);
    board.tick(at(40));
    let after_timeout = board.claim(at(40), |_| true).remove(0);
    assert_eq!([&after_lease.run, &after_timeout.run], [&first.run; 2]);
    assert!(board.report(&report(after_timeout.claim, TaskOutcome::Failed), at(40)));
    assert_ne!(board.claim(at(40), |_| true)[0].run, first.run);
}

#[test]
fn orders_take_turns_on_a_shared_node_and_run_side_by_side_elsewhere() {
    let template = "batch_size: 1\nstages: [{task: stop}, {task: start}]";
    let mut board =
        board([restart(1, "ab", template), restart(2, "ca", template), restart(3, "c", template)]);
    assert_eq!(
        play(&mut board, &[]),
        [
            "stop a, stop c",
            "start a, start c",
            "stop b, stop a, stop c",
            "start b, start a, start c"
        ]
    );
}

#[test]
fn a_wait_is_logged_once_and_a_finished_restart_has_no_drain_to_undo() {
    let template = "stages: [{task: drain}, {task: reopen}]";
    let mut board = board([restart(1, "a", template), restart(2, "a", template)]);
    (0..3).for_each(|_| board.tick(at(0)));
    let notes = board
        .take_log()
        .into_iter()
        .filter(|it| it.2.event == "waiting")
        .map(|it| (it.0, it.2.note));
    assert_eq!(Vec::from_iter(notes), [(2, "change order 1 has some of its nodes".into())]);
    play(&mut board, &[]);
    board.steer(1, Steer::Rollback, None, "op", at(0));
    assert_eq!((play(&mut board, &[]).len(), state(&board)), (0, OrderState::RolledBack));
}

#[test]
fn a_template_is_refused_with_its_line_and_the_cause() {
    let example = include_str!("../../../../examples/restart-template.yaml");
    let saved =
        format!("\u{feff}{}", example.replace('\n', "\r\n").replace("task: drain", "Task: DRAIN"));
    assert_eq!(restart(1, "abc", example), restart(1, "abc", &saved));
    for (text, purpose, said) in [
        (
            "stages:\n  - task: restrat",
            Purpose::Restart,
            "line 2, column 11: no task named \"restrat\"; did you mean \"restart\"?",
        ),
        ("stages: [{task: restart, command: ls}]", Purpose::Restart, "no key named \"command\""),
        ("stages: [{task: restart, grace: 1s}]", Purpose::Restart, "no key named \"grace\""),
        ("stages: [{task: drain}]", Purpose::Restart, "no `reopen` follows"),
        ("stages: [{task: open}]", Purpose::Restart, "for `smm apply` alone"),
        ("stages: [{task: stop, timeout: 30}]", Purpose::Restart, "such as 90s"),
        ("stages: [{task: open}, {task: close}]", Purpose::Apply, "one `check`"),
    ] {
        let fault = Template::read(Some(text), purpose).err().unwrap().to_string();
        assert!(fault.contains(said), "{fault}");
    }
}

#[test]
fn an_orders_tasks_and_checks_are_limited() {
    let order = |nodes, ports| {
        let nodes = (0..nodes).map(|n| format!("n{n}").parse().unwrap()).collect();
        try_restart(1, nodes, ports, "stages: [{task: check-port}]").map(drop).map_err(|it| it.0)
    };
    assert_eq!([order(20_000, 1), order(2000, 50)], [Ok(()), Ok(())]);
    for refused in [order(20_001, 1), order(2001, 50)] {
        assert!(refused.unwrap_err().contains("an order has at most"));
    }
}

#[test]
fn a_slip_of_layout_drops_no_stage_and_no_setting() {
    for (template, said) in [
        ("stages:\n- task: drain\n  task: reopen", "given twice"),
        ("stages:\n- task: restart\n  max_failures: 0", "no key named"),
        (
            "stages:\n- task: restart\n  name: >\n    x\n    - task: check-port",
            "`task` is indented",
        ),
        ("stages:\n- task: stop\n  name: |\n    x\n    unit: worker", "`unit` is indented"),
    ] {
        let fault = Template::read(Some(template), Purpose::Restart).err().expect(template);
        assert!(fault.message.contains(said), "{fault}");
    }
}
