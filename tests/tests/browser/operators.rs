//! Operators and their devices.

use anyhow::Result;
use smm_lab::Lab;
use smm_lab::api::Api;

use smm_lab::tab::Tab;

#[test]
fn a_device_is_revoked_alone_and_then_its_operator() -> Result<()> {
    let mut lab = Lab::named(&[])?;
    let desk = lab.add_host("desk")?;
    let main = Api::invited(
        &desk,
        &lab.hub,
        "operator add carl --may link --to tag:staging --port 22 --max 8h",
    )?;
    let laptop = Api::invited(&desk, &lab.hub, "device add laptop --operator carl")?;
    let mut tab = Tab::signed_in(&lab.hub)?;
    tab.visit("Operators")?;
    tab.see("tr[data-key=carl]:has-text('to tag:staging on tcp/22 for up to 8h')")?;
    tab.look("operators")?;

    tab.click("tr[data-key='carl/laptop'] button")?;
    tab.see(".preview:has-text('revoke the login of carl on laptop')")?;
    tab.confirm()?;
    laptop.get("/api/v1/whoami")?.problem(401, "identity-revoked")?;
    main.get("/api/v1/whoami")?.expect(200)?;

    tab.click("tr[data-key=carl] button")?;
    tab.confirm()?;
    main.get("/api/v1/whoami")?.problem(401, "identity-revoked")?;
    tab.close()
}
