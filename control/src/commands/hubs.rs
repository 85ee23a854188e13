//! Adding, promoting and removing hubs. The election holds them, and the database only audits that.

use std::net::IpAddr;

use ring::rand::{SystemRandom, generate};
use serde_json::json;
use smm_api::{AddHub, HubAddress, HubInfo, HubInvited, HubState, MAX_HUBS, Roster};
use smm_daemon::file;
use smm_daemon::wireguard::PrivateKey;
use smm_model::code::CodeKind;
use smm_model::mesh::files;
use smm_model::text::nearest;
use smm_model::{NodeId, Time};

use super::ask::{Ask, Patience};
use super::claims;
use crate::error::{Error, Kind, Result};
use crate::failover::{Election, Invitation, Join, TERM, Welcome};
use crate::hub::Hub;
use crate::identity::codes::{code_life, hash, invalid_code};
use crate::settings;
use crate::store::{Author, Location, Server};

const LIST: &str = "`smm hub list` shows the state of each";

/// A second code for one name replaces the first.
pub async fn invite(hub: &Hub, ask: Ask, asked: AddHub) -> Result<HubInvited> {
    let (ask, own) = (ask.once("hub.add", (), &asked)?, asked.clone());
    let stored = ask.run(hub, move |hub, change| {
        change.claim(|_, _| claims::whole_hub())?;
        require_room(hub, &own)?;
        let expires_at = change.now + code_life(own.code_seconds)?;
        let details = json!({"endpoint": own.endpoint, "expiresAt": expires_at});
        change.announce("hub.invited", "hub.add", &own.name, details)?;
        Ok((change.now, expires_at))
    });
    let (issued_at, expires_at) = stored.await?.value;
    let (AddHub { name, endpoint, idempotency_key, .. }, secret) = (asked, new_secret()?);
    let token = hub.authority.token(idempotency_key, issued_at);
    let invitation = Invitation { endpoint, token_hash: hash(&token).as_ref().into(), expires_at };
    hub.failover.edit(|election, _| {
        let membership = &mut election.membership;
        if membership.roster.hubs.is_empty() {
            hub.store.hold_epoch(1);
            let (active, hubs) = (Some(membership.name.clone()), vec![election.address.clone()]);
            membership.roster = Roster { epoch: 1, active, hubs };
            (membership.secret, membership.served) = (secret, Some(1));
        }
        membership.invitations.retain(|_, it| Time::now() < it.expires_at);
        if membership.roster.hub(&name).is_none() {
            membership.invitations.insert(name.clone(), invitation);
        }
    });
    let code = hub.registrar().code(CodeKind::Standby, name.clone(), token).encode();
    Ok(HubInvited { name, code, expires_at })
}

pub fn check_code(hub: &Hub, join: &Join) -> Result<Invitation> {
    let found = hub.failover.look(|it, _| it.membership.invitations.get(&join.name).cloned());
    match found.filter(|it| it.token_hash == hash(&join.token).as_ref()).ok_or_else(invalid_code)? {
        invitation if Time::now() < invitation.expires_at => Ok(invitation),
        Invitation { expires_at, .. } => {
            Err(Error::new(Kind::CodeExpired, format!("this code expired at {expires_at:.0}"))
                .hint("`smm hub add` prints a new one"))
        }
    }
}

/// Gives the keys. With the new hub's address, it also makes that a standby and spends the code.
pub async fn admit(
    hub: &Hub,
    join: Join,
    invitation: Invitation,
    origin: Option<IpAddr>,
) -> Result<Welcome> {
    let (name, endpoint) = (join.name.clone(), invitation.endpoint.clone());
    let ask = Ask::by(Author { origin, ..Author::named(&format!("hub:{name}")) });
    let is_done = join.address.is_some();
    // Whoever hears of the event may ask for the hubs at once.
    if let Some(address) = join.address {
        enter(hub, HubAddress { name: join.name, ..address }).await?;
    }
    let audited = ask.run(hub, move |_, change| match is_done {
        true => change.announce("hub.joined", "hub.join", &name, json!({"endpoint": endpoint})),
        false => change.did("hub.fetch-keys", &name, json!({})),
    });
    audited.await?;
    let (secret, roster) =
        hub.failover.look(|it, _| (it.membership.secret.clone(), it.roster().clone()));
    Ok(Welcome {
        endpoint: invitation.endpoint,
        network: hub.mesh().network,
        wireguard_key: wireguard_key(hub)?.to_base64(),
        ca: hub.authority.text(),
        database: database(hub)?,
        settings: file::read(settings::FILE.as_ref())?.unwrap_or_default(),
        secret,
        roster,
    })
}

/// Returns once that hub forwards. False if it is this one.
pub async fn promote(hub: &Hub, ask: Ask, name: NodeId) -> Result<bool> {
    let own = name.clone();
    let stored = ask.run(hub, move |hub, change| {
        change.claim(|_, _| claims::whole_hub())?;
        match require(hub, &own)? {
            HubInfo { is_here: true, .. } => Ok(false),
            HubInfo { state: HubState::Ready, .. } => {
                change.did("hub.promote", &own, json!({})).map(|()| true)
            }
            HubInfo { cause, .. } => {
                let detail = format!("{own} cannot take over: {}", cause.unwrap_or_default());
                Err(Error::new(Kind::HubNotReady, detail).hint(LIST))
            }
        }
    });
    let is_due = stored.await?.value;
    // A request that is sent again finds its work done.
    if !is_due || require(hub, &name)?.is_here {
        return Ok(is_due);
    }
    // If this fails, the successor has the list of a moment ago.
    let _ = hub.failover.list_connections(&hub.store).await;
    hub.failover.edit(|election, _| election.retire(Some(name.clone())));
    let has_begun = |it: &Election, now| it.word_of(&name, now).is_some_and(|it| it.is_forwarding);
    match hub.failover.within(TERM, has_begun).await {
        true => Ok(true),
        false => {
            let detail = format!("this hub has stepped down, but {name} does not forward yet");
            Err(Error::new(Kind::Unconfirmed, detail).hint(LIST))
        }
    }
}

pub async fn remove(hub: &Hub, ask: Ask, name: NodeId) -> Result<()> {
    let own = name.clone();
    let stored = ask.run(hub, move |hub, change| {
        change.claim(|_, _| claims::whole_hub())?;
        if require(hub, &own)?.is_here {
            return Err(Error::new(Kind::HubIsActive, format!("{own} is the active hub"))
                .hint("`smm hub promote NAME` makes another active first"));
        }
        change.announce("hub.removed", "hub.remove", &own, json!({}))
    });
    stored.await?;
    let _turn = hub.failover.roster_turn.lock().await;
    hub.failover.edit(|election, _| {
        election.membership.invitations.remove(&name);
        let is_other = election.membership.others().any(|hub| hub.name == name);
        election.leaving = is_other.then(|| name.clone());
    });
    let is_gone = hub.failover.within(TERM, |election, _| election.leaving.is_none()).await;
    // From then on a hub that is alone needs no process to go on forwarding.
    hub.failover.within(TERM, |election, _| !election.awaits_lone_fence()).await;
    let secret = new_secret()?;
    hub.failover.edit(|election, _| {
        election.leaving = None;
        let membership = &mut election.membership;
        // While another standby has the secret, it cannot change.
        if membership.is_alone() && membership.invitations.is_empty() {
            membership.secret = secret;
        }
    });
    is_gone.then_some(()).ok_or_else(|| Error::store_failed(format!("{name} is still a standby")))
}

pub fn require_all_in_reach(hub: &Hub) -> Result<()> {
    match hub.failover.hubs().into_iter().find(|it| it.state == HubState::Unreachable) {
        Some(HubInfo { address, .. }) => {
            Err(Error::new(Kind::HubNotReady, format!("the hub {} is out of reach", address.name))
                .hint("bring it back, or remove it with `smm hub remove`"))
        }
        None => Ok(()),
    }
}

pub async fn announce_takeover(hub: &Hub) -> Result<()> {
    let (name, epoch) = hub.failover.look(|it, _| (it.address.name.clone(), it.roster().epoch));
    let ask = Ask::by(Author::named("smm:failover")).waiting(Patience::UntilTried);
    let stored = ask.run(hub, move |_, change| {
        change.announce("hub.activated", "hub.activate", &name, json!({"epoch": epoch}))
    });
    stored.await.map(drop)
}

async fn enter(hub: &Hub, address: HubAddress) -> Result<()> {
    let (name, _turn) = (address.name.clone(), hub.failover.roster_turn.lock().await);
    hub.failover.edit(|election, _| {
        let is_new = election.membership.invitations.remove(&name).is_some();
        election.joining = is_new.then_some(address);
    });
    let is_stored =
        |it: &Election, _| it.published.as_ref().is_some_and(|it| it.hub(&name).is_some());
    let is_in = hub.failover.within(TERM, is_stored).await;
    let cause = hub.failover.edit(|election, _| {
        election.joining = None;
        election.fence.cause.clone().or(election.database.cause.clone())
    });
    is_in.then_some(()).ok_or_else(|| {
        let detail = format!("the active hub could not take it in: {}", cause.unwrap_or_default());
        Error::new(Kind::HubNotReady, detail).hint("mend that, and run `smm hub add` again")
    })
}

fn require_room(hub: &Hub, asked: &AddHub) -> Result<()> {
    database(hub).and(wireguard_key(hub))?;
    let mut others = hub.failover.hubs();
    others.retain(|it| it.state != HubState::Invited || it.address.name != asked.name);
    let same = others.iter().map(|it| &it.address);
    if let Some(other) =
        same.clone().find(|it| it.name == asked.name || it.endpoint == asked.endpoint)
    {
        let detail = format!("there is already the hub {}, at {}", other.name, other.endpoint);
        return Err(Error::new(Kind::NameTaken, detail).hint(
            "each hub needs a name and an endpoint of its own; `smm hub remove` frees them",
        ));
    }
    match others.len() < MAX_HUBS {
        true => Ok(()),
        false => Err(Error::new(Kind::TooManyHubs, format!("a mesh has at most {MAX_HUBS} hubs"))),
    }
}

fn require(hub: &Hub, name: &NodeId) -> Result<HubInfo> {
    let all = hub.failover.hubs();
    all.iter().find(|it| it.address.name == *name).cloned().ok_or_else(|| {
        let near = nearest(name.as_str(), all.iter().map(|it| it.address.name.as_str()));
        let guess = near.map(|near| format!("did you mean \"{near}\"? ")).unwrap_or_default();
        Error::new(Kind::UnknownHub, format!("no hub named \"{name}\""))
            .hint(format!("{guess}`smm hub list` shows them all"))
    })
}

fn database(hub: &Hub) -> Result<Server> {
    match Location::read(&hub.settings.data_folder)? {
        Location::Postgres(server) => Ok(server),
        Location::File => {
            Err(Error::new(Kind::NeedsPostgres, "a standby needs the database in PostgreSQL")
                .hint("on the hub: sudo smm-control store move postgres://…"))
        }
    }
}

fn wireguard_key(hub: &Hub) -> Result<PrivateKey> {
    let path = hub.folder.0.join(files::PRIVATE_KEY);
    PrivateKey::read(&path).map_err(|cause| {
        Error::internal(format!("control cannot hand the WireGuard key on: {cause:#}"))
            .hint(format!("on the hub: sudo chmod 640 {}", path.display()))
    })
}

fn new_secret() -> Result<String> {
    let bytes = generate::<[u8; 32]>(&SystemRandom::new()).map_err(Error::internal)?;
    Ok(hex::encode(bytes.expose()))
}
