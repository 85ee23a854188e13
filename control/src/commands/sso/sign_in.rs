//! From the provider's response to a login.

use std::time::Duration;

use serde_json::json;
use smm_api::{MAX_LOGINS, SsoBegun, SsoProvider};
use smm_model::Time;
use smm_model::text::quoted;
use uuid::Uuid;

use super::people;
use super::settings::require_provider;
use crate::commands::change::Change;
use crate::commands::{devices, logins};
use crate::error::{Error, Kind, Result};
use crate::hub::Hub;
use crate::identity::origins;
use crate::identity::sso::{self, Vouched};
use crate::store::{LoginTerms, NewLogin, Principal};

const GROUPS_SHOWN: usize = 10;

/// A person whom the provider has just signed in.
pub struct Arrival {
    settings: SsoProvider,
    vouched: Vouched,
    refresh_token: Option<String>,
    asked_at: Time,
}

pub async fn begin(hub: &Hub, redirect: &str) -> Result<SsoBegun> {
    hub.sso_attempts.begin(&hub.read(require_provider).await?, redirect, Time::now())
}

/// Asks the provider, and stores nothing.
pub async fn receive(hub: &Hub, redirect: &str, attempt: &str, response: &str) -> Result<Arrival> {
    let (provider, asked_at) = hub.read(|db| Ok((require_provider(db)?, db.now))).await?;
    let authorized = hub.sso_attempts.accept(
        &provider.settings.issuer,
        redirect,
        attempt,
        response,
        Time::now(),
    )?;
    let _turn = hub.sso_attempts.turn()?;
    let tokens = sso::redeem(&provider, authorized).await?;
    let vouched = sso::vouch(&hub.issuers, &provider, &tokens).await?;
    Ok(Arrival {
        settings: provider.settings,
        vouched,
        refresh_token: tokens.refresh_token,
        asked_at,
    })
}

impl Arrival {
    /// Where the hub cannot ask the provider again.
    pub fn fixed_end(&self) -> Option<Time> {
        self.refresh_token.is_none().then(|| self.confirmed_until())
    }

    /// Stores a login whose certificate or session lasts for `life`. Its label begins with `label`.
    pub fn log_in(
        &self,
        change: &mut Change<'_>,
        label: &str,
        life: Duration,
    ) -> Result<(Principal, Uuid)> {
        let Self { settings, vouched, .. } = self;
        if require_provider(change)?.settings != *settings {
            let error = Error::new(Kind::SsoRefused, "the provider's settings changed meanwhile");
            return Err(error.hint("begin the sign-in again"));
        }
        origins::refuse_quarantined(change, change.by.origin)?;
        change.by.actor = "smm:sso".into();
        let identity =
            people::find_or_add(change, &settings.issuer, &vouched.subject, &vouched.user)?;
        let name = &identity.principal.name;
        if identity.revoked {
            return Err(Error::forbidden(format!("{name} has been revoked on this hub"))
                .hint(format!("an admin lets them in again with `smm sso admit {name}`")));
        }
        if people::set_groups(change, &identity, &vouched.groups)?.0.is_empty() {
            return Err(self.no_role());
        }
        // A person may have no login at hand with which to revoke another.
        let mut in_use =
            Vec::from_iter(identity.logins.iter().filter(|it| it.is_in_use(change.now)));
        in_use.sort_by_key(|login| std::cmp::Reverse(login.last_used_at));
        in_use.iter().skip(MAX_LOGINS - 1).try_for_each(|login| logins::end(change, login))?;

        let identity = devices::require(change, name)?;
        let (enrolment, terms) =
            (Uuid::new_v4(), LoginTerms::labelled(identity.free_label(label)?));
        change.by.actor = identity.principal.actor();
        logins::make_room(change, &identity, &terms)?;
        change.insert_login(&NewLogin {
            enrolment,
            is_agent: false,
            name,
            label: &terms.label,
            expires_at: change.now + life,
            added_by: Some(&change.by.actor),
            added_from: None,
        })?;
        change.confirm_login(enrolment, self.confirmed_until())?;
        self.refresh_token
            .iter()
            .try_for_each(|token| change.keep_refresh_token(enrolment, token))?;
        change.note_use(enrolment, change.by.origin)?;
        let details = json!({"role": identity.principal.role, "device": terms.label});
        change.announce("identity.enrolled", "sso.sign-in", name, details)?;
        Ok((identity.principal, enrolment))
    }

    fn confirmed_until(&self) -> Time {
        self.asked_at + Duration::from_secs(self.settings.recheck_seconds)
    }

    fn no_role(&self) -> Error {
        let Vouched { user, groups, .. } = &self.vouched;
        let found = match Vec::from_iter(groups.iter().take(GROUPS_SHOWN).map(|it| quoted(it))) {
            shown if shown.is_empty() => {
                format!("the claim {} names none", self.settings.groups_claim)
            }
            shown => format!("the provider names {}", shown.join(", ")),
        };
        Error::forbidden(format!("{user} is in no group that has a role on this hub; {found}"))
            .hint("an admin gives a group a role with `smm sso map`")
    }
}
