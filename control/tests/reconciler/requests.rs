use std::time::Duration;

use smm_api::MAX_OPEN_LINKS;
use smm_api::{AskAccess, RequestState};
use smm_control::commands::requests;
use smm_control::error::Kind;
use smm_model::Time;
use smm_model::access::PermitKind;
use uuid::Uuid;

use crate::world::{World, key};

fn approved(world: &World, port: u16, lease: bool) -> smm_control::error::Result<Uuid> {
    let key = key(&format!("a:b:tcp:{port}"));
    let ask = AskAccess {
        id: Uuid::new_v4(),
        target_node_id: key.target().clone(),
        protocol: key.protocol(),
        port: key.port(),
        ttl_seconds: 3600,
        reason: None,
        lease,
        local_user: "job".into(),
        local_groups: Vec::new(),
        is_root: false,
    };
    world.change("test", |change| {
        requests::ask(change, key.source(), &ask, Duration::from_hours(1))?;
        requests::approve(change, ask.id, None).map(|_| ask.id)
    })
}

#[test]
fn a_full_hub_refuses_new_access_and_still_ends_leases() {
    let mut world = World::new();
    let shared = key("a:b:tcp:1");
    world.open(&shared, Some(5));
    approved(&world, 1, false).unwrap();
    let lease = approved(&world, 2, true).unwrap();
    world.run_for(Duration::from_secs(10));
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
        INSERT INTO links (source, target, protocol, port, id, ttl_seconds, reason, created_by,
            created_at, updated_at, effective, desired, actual, version)
        SELECT 'b', 'c', 'tcp', i, i, 0, '', '', 0, 0, 1, 'Active', 'Active', 1 FROM n";
    let database = rusqlite::Connection::open(world.folder.path().join("control.db")).unwrap();
    database.execute(fill, [MAX_OPEN_LINKS - 1]).unwrap();

    assert_eq!(approved(&world, 3, true).unwrap_err().kind, Kind::TooManyLinks);
    let silence = |now: Time| now - Duration::from_secs(1);
    world.change("test", |change| requests::sweep(change, silence(change.now))).unwrap();
    assert_eq!(world.store.read(|db| db.request(lease)).unwrap().state, RequestState::Ended);
    assert_eq!(world.link(&shared).unwrap().managed_by, PermitKind::Request);
}
