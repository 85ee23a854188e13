//! A hub with a provider, and people who sign in at it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStderr, Stdio};

use anyhow::{Context, Result, ensure};
use smm_lab::provider::{CLIENT_SECRET, ISSUER, Provider};
use smm_lab::{Host, Lab};

use crate::logins::desk::Desk;

pub struct Scene {
    pub lab: Lab,
    pub provider: Provider,
    /// It has no browser, and cannot reach the provider.
    pub host: Host,
    pub hub_code: String,
}

/// A `smm login --sso` that waits for the browser.
pub struct SignIn {
    pub link: String,
    process: Child,
    notes: BufReader<ChildStderr>,
}

impl Scene {
    /// The person `1` is alice, in the group `dev`, whose role is to open port 22.
    pub fn new(options: &str) -> Result<Self> {
        let mut lab = Lab::named(&[])?;
        let (host, provider) = (lab.add_host("desk")?, Provider::for_people(&lab.hub.host)?);
        lab.hub.host.write("/tmp/secret", &format!("\u{feff}{CLIENT_SECRET}\r\n"))?;
        let mut scene = Self { lab, provider, host, hub_code: String::new() };
        scene.hub_code = scene.set(options)?.trim().into();
        scene.smm("sso map dev --may link --port 22")?;
        scene.provider.admin("put?sub=1&name=alice&groups=dev,other")?;
        Ok(scene)
    }

    pub fn set(&self, options: &str) -> Result<String> {
        self.smm(&format!(
            "sso set --issuer {ISSUER} --client-id smm --client-secret-file /tmp/secret {options}"
        ))
    }

    pub fn smm(&self, arguments: &str) -> Result<String> {
        self.lab.hub.smm(arguments)
    }

    pub fn signed_in(&self, subject: &str) -> Result<Desk> {
        let desk = Desk::at(&self.host)?;
        self.sign_in(&desk, subject).map(|_| desk)
    }

    /// Gives what `smm` has said, as the error if it failed.
    pub fn sign_in(&self, desk: &Desk, subject: &str) -> Result<String> {
        let begun = SignIn::begin(desk, &self.hub_code)?;
        let address = self.browse(&begun.link, subject)?;
        begun.paste(&address)
    }

    pub fn is_refused(&self, subject: &str, cause: &str) -> Result<()> {
        expect_failure(self.sign_in(&Desk::at(&self.host)?, subject), cause)
    }

    /// Signs in with a fresh browser on the hub, and gives the address at which that ends.
    pub fn browse(&self, link: &str, subject: &str) -> Result<String> {
        let open = |address: &str| {
            let mut curl = Host::command("curl");
            curl.args("-sL -b /tmp/jar -c /tmp/jar -o /dev/null -w %{url_effective}".split(' '));
            self.lab.hub.host.output(curl.arg(address)).map(|outcome| outcome.stdout)
        };
        self.lab.hub.host.run("rm -f /tmp/jar")?;
        open(&format!("{}?sub={subject}", open(link)?))
    }
}

impl SignIn {
    pub fn begin(desk: &Desk, hub_code: &str) -> Result<Self> {
        let mut smm = desk.command(&format!("login --sso {hub_code}"));
        let mut process = desk
            .host
            .spawn(smm.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()))?;
        let (mut notes, mut said) =
            (BufReader::new(process.stderr.take().context("no pipe")?), String::new());
        while !said.contains(ISSUER) {
            ensure!(notes.read_line(&mut said)? > 0, "{said}");
        }
        Ok(Self { link: said.lines().last().context("no link")?.into(), process, notes })
    }

    pub fn paste(self, address: &str) -> Result<String> {
        ensure!(address.starts_with("http://127.0.0.1:7445/sso?"), "the browser is at {address}");
        writeln!(self.process.stdin.as_ref().context("no pipe")?, "{address}\r")?;
        self.finish()
    }

    pub fn finish(mut self) -> Result<String> {
        let mut said = String::new();
        self.notes.read_to_string(&mut said)?;
        ensure!(self.process.wait()?.success(), "{said}");
        Ok(said)
    }
}

pub fn expect_failure(outcome: Result<String>, cause: &str) -> Result<()> {
    let said = outcome.err().context("the sign-in succeeded")?.to_string();
    ensure!(said.contains(cause), "{said}");
    Ok(())
}
