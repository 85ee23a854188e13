//! A restore may close more than it must, so its outcome is held between two bounds, and then taken over.

use smm_control::clock::Clock;
use smm_control::commands::restore::Restore;
use smm_control::store::{self, Location, NodeState, Store};
use smm_model::LinkKey;
use smm_model::access::PermitKind;
use tempfile::TempDir;

use super::reference::{NEVER, Owner, Reference};
use crate::world::World;

pub struct Backup {
    folder: TempDir,
    restore: Restore,
    then: Reference,
}

impl Backup {
    pub fn make(world: &World, reference: &Reference) -> Self {
        world.store.catch_up_access_history().unwrap();
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        store::snapshot(world.folder.path(), folder.path()).unwrap();
        let last_record = world.store.read(|db| db.newest_record()).unwrap();
        let mut then = reference.clone();
        then.permits.retain(|(_, owner), _| matches!(owner, Owner::Operator(_)));
        Self { folder, restore: Restore { made_at: world.clock.now(), last_record }, then }
    }

    pub fn put_back(&self, world: World) -> World {
        let backup = Store::open(self.folder.path(), world.clock.clone()).unwrap();
        world.store.read(|other| backup.write(|db| db.merge_audit(other))).unwrap();
        self.restore.end_what_was_under_way(&backup).unwrap();
        self.restore.keep_closed(&backup, &world.store).unwrap();
        let made_at = self.restore.made_at;
        world
            .store
            .read(|it| backup.write(|db| db.restore_access_history(made_at, Some(it))))
            .unwrap();
        backup.write(|db| db.begin_new_history()).unwrap();
        let clock = world.clock.clone();
        world.restart_after(|folder| {
            if let Location::Postgres(server) = Location::read(folder).unwrap() {
                let own = Store::open_postgres(&server, clock).unwrap();
                backup.read(|it| own.write(|db| db.fill_from(it))).unwrap();
                return;
            }
            for name in ["control.db", "control.db-wal", "control.db-shm"] {
                drop(std::fs::remove_file(folder.join(name)));
            }
            store::snapshot(self.folder.path(), folder).unwrap();
        })
    }

    pub fn restore(
        self,
        world: World,
        present: &Reference,
        keys: &[LinkKey],
    ) -> Result<(World, Reference), String> {
        let world = self.put_back(world);
        let (then, after, now) = (&self.then, self.read(&world, present), world.clock.now());
        let has_both = |of: &dyn Fn(&Reference) -> bool| of(then) && of(present);
        for key in keys {
            let most = then.open_until(key, now).min(present.end(key, now));
            let approves = |it: &Reference| it.grants.get(key) == Some(&true);
            let permits = |it: &Reference| {
                Vec::from_iter(it.permits.clone().into_iter().filter(|it| it.0.0 == *key))
            };
            let is_untouched = permits(then) == permits(present)
                && has_both(&|it| it.open_until(key, now) == most && !it.file.contains(key));
            let open = after.open_until(key, now);
            let has_same_machines = self.has_same_machines(&after, key);
            if open > most
                || (is_untouched && has_same_machines && open != most)
                || (approves(&after) && !has_both(&approves))
            {
                return Err(format!(
                    "{key} is wrong after the restore\nthen {then:?}\nafter {after:?}"
                ));
            }
        }
        Ok((world, after))
    }

    fn has_same_machines(&self, after: &Reference, key: &LinkKey) -> bool {
        [key.source(), key.target()]
            .iter()
            .all(|node| after.nodes.get(node) == self.then.nodes.get(node))
    }

    /// The blocks are not read: all of both sides must stand.
    fn read(&self, world: &World, present: &Reference) -> Reference {
        let read = world.store.read(|db| Ok((db.nodes()?, db.permits(None)?, db.grants()?)));
        let ((nodes, permits, grants), mut after) = (read.unwrap(), Reference::default());
        let nodes = nodes.into_iter().filter(|node| node.state != NodeState::Removing);
        after.nodes = nodes.map(|node| (node.id, node.state == NodeState::Active)).collect();
        for permit in permits {
            let (key, end) = (permit.paths.link().unwrap(), permit.ends_at.unwrap_or(NEVER));
            match permit.kind {
                PermitKind::File => _ = after.file.insert(key),
                _ => _ = after.permits.insert((key, Owner::Operator(permit.owner)), end),
            }
        }
        (after.direct, after.direct_grants) =
            (self.then.direct.clone(), self.then.direct_grants.clone());
        after.grants = grants
            .into_iter()
            .map(|it| (it.pattern.link().unwrap(), it.suspended_by.is_none()))
            .collect();
        after.ordered = world.store.read(|db| db.file_keys(None)).unwrap();
        after.disabled = &self.then.disabled | &present.disabled;
        after.quarantined = &self.then.quarantined | &present.quarantined;
        after.quarantined.retain(|node| after.nodes.contains_key(node));
        after
    }
}
