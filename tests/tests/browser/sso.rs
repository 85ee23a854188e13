//! Signing in to the console at a real provider.

use anyhow::Result;
use serde_json::json;
use smm_lab::provider::{CLIENT_SECRET, ISSUER, Provider};
use smm_lab::{Lab, eventually};

use smm_lab::tab::Tab;

/// Alice is an admin by her group, and has signed in from a link to the Operators page.
fn signed_in(recheck: &str) -> Result<(Tab, Provider, Lab)> {
    let lab = Lab::named(&[])?;
    let (hub, provider) = (&lab.hub, Provider::for_people(&lab.hub.host)?);
    hub.host.write("/tmp/secret", CLIENT_SECRET)?;
    hub.smm(&format!("sso set --issuer {ISSUER} --client-id smm --client-secret-file /tmp/secret --recheck {recheck}"))?;
    hub.smm("sso map <b>ops --may admin")?;
    provider.admin("put?sub=1&name=alice&groups=%3Cb%3Eops")?;
    let mut tab = Tab::signed_in(hub)?;
    tab.click("text=Sign out")?;
    tab.see("text=Use single sign-on")?;
    tab.look("sso-signed-out")?;
    tab.go("#/operators")?;
    tab.click("text=Use single sign-on")?;
    tab.fill("sub", "1")?;
    tab.click("text=Continue")?;
    tab.see("#account:has-text('sso:alice')")?;
    tab.see("main:has(h1:text-is('Operators')) [data-state=fresh]")?;
    Ok((tab, provider, lab))
}

#[test]
fn a_person_signs_in_and_is_shown_out_when_their_group_is_unmapped() -> Result<()> {
    let (mut tab, _provider, _lab) = signed_in("1h")?;
    assert_eq!(tab.evaluate("location.search")?, json!(""));
    tab.see("tr[data-key='alice/console']")?;
    tab.see(".said:text-is('<b>ops')")?;
    tab.look("sso-operators")?;
    tab.click("button:text-is('Unmap')")?;
    tab.see(".preview:has-text('revoke the login of alice')")?;
    tab.confirm()?;
    tab.see(".fault:has-text('revoked')")?;
    tab.close()
}

#[test]
fn a_session_ends_when_the_provider_no_longer_answers() -> Result<()> {
    let (mut tab, provider, _lab) = signed_in("8s")?;
    provider.admin("down")?;
    tab.see(".fault:has-text('has not vouched')")?;
    tab.close()
}

#[test]
fn signing_out_revokes_the_login() -> Result<()> {
    let (mut tab, _provider, lab) = signed_in("1h")?;
    let status = || lab.hub.list("device list").map(|all| all[0]["status"].clone());
    assert_eq!(status()?, "active");
    tab.click("text=Sign out")?;
    eventually("the login is revoked", || Ok(status()? == "revoked"))?;
    tab.close()
}
