//! How long `flows.db` keeps a connection.

use std::net::Ipv4Addr;
use std::time::Duration;

use smm_api::{GapCause, PastNode};
use smm_control::clock::Clock;
use smm_control::store::{Flows, Parties};
use smm_model::flows::{Connection, FlowState};
use smm_model::{Protocol, Time};

use crate::world::TestClock;

const KEPT: Duration = Duration::from_hours(30 * 24);

#[test]
fn a_flow_is_kept_for_its_time_after_its_end_and_the_rest_is_a_gap() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), TestClock::new());
    let (flows, began) = (Flows::open(folder.path(), clock.clone()), clock.now());
    let ended = began + Duration::from_hours(1);
    let flow = Connection {
        id: 1,
        began_at: began.millis(),
        last_at: ended.millis(),
        client: (Ipv4Addr::new(10, 77, 0, 2), 4000),
        server: (Ipv4Addr::new(10, 77, 0, 3), 22),
        protocol: Protocol::Tcp,
        bytes: Some([1, 1]),
        state: FlowState::Closed,
        is_picked_up: false,
    };
    let parties =
        Parties { source: PastNode::default(), target: PastNode::default(), permits: Vec::new() };
    flows
        .write(|db| db.begin(began).and_then(|()| db.put_flow(&flow, db.put_parties(&parties)?)))
        .unwrap();
    let kept_after = |time: Duration| {
        clock.advance(time);
        flows.enforce_age(KEPT).unwrap();
        let mut count = 0;
        let known = flows.read(|db| {
            db.scan_flows(
                (began, Time::MAX),
                &db.parties_where(|_, _| true)?,
                (i64::MAX, 0),
                |_| {
                    count += 1;
                    Ok(true)
                },
            )?;
            db.known_since()
        });
        (count, known.unwrap())
    };
    assert_eq!(kept_after(KEPT + Duration::from_hours(1)), (1, Some((ended, GapCause::Retention))));
    assert_eq!(kept_after(Duration::from_millis(1)).0, 0);
}
