//! A browser on a hub's console.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::Hub;

const DRIVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../console/test/driver.js");

const OVERFLOW: &str = "Math.max(...[...document.querySelectorAll('html, #page, dialog')]
    .map((it) => it.scrollWidth - it.clientWidth))";

pub const PAGES: [&str; 13] = [
    "Overview",
    "Links",
    "Nodes",
    "Keys",
    "Denied",
    "Requests",
    "Changes",
    "Blocks",
    "Audit",
    "Access",
    "Flows",
    "Operators",
    "Hub",
];

/// One tab, in the hub's network, so that it can reach nothing but the lab. Selectors are Playwright's.
pub struct Tab {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Tab {
    pub fn signed_in(hub: &Hub) -> Result<Self> {
        Self::open(hub, hub.smm("console")?.trim())
    }

    pub fn open(hub: &Hub, link: &str) -> Result<Self> {
        let program = |name| {
            env::var(name).with_context(|| format!("{name} is not set; see `make test-console`"))
        };
        // Chromium drops its requests when an address appears, as a new interface's link-local one is about to.
        hub.host.tune("ipv6/conf/eth0/disable_ipv6", 1)?;
        let mut node = Command::new(program("SMM_NODE")?);
        node.arg(DRIVER).arg(program("SMM_CHROMIUM")?).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut driver = hub.host.spawn_in_network(&mut node)?;
        let answers = BufReader::new(driver.stdout.take().context("no pipe from the driver")?);
        let mut tab = Self { driver, answers };
        tab.ask(json!(["goto", link]))?;
        tab.see("[data-state=fresh]").map(|()| tab)
    }

    pub fn ask(&mut self, order: Value) -> Result<Value> {
        writeln!(self.driver.stdin.as_ref().context("no pipe to the driver")?, "{order}")?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let mut answer: Value = line.parse().context("the driver has ended")?;
        if let Some(error) = answer["error"].as_str() {
            bail!("{order}: {error}");
        }
        Ok(answer["value"].take())
    }

    pub fn visit(&mut self, page: &str) -> Result<()> {
        self.click(&format!("#pages a:has-text('{page}')"))?;
        self.see(&format!("main:has(h1:text-is('{page}')) [data-state=fresh]"))
    }

    /// Goes to an address, such as `#/nodes/db`.
    pub fn go(&mut self, address: &str) -> Result<()> {
        self.evaluate(&format!("location.hash = {}", json!(address))).map(drop)
    }

    pub fn evaluate(&mut self, expression: &str) -> Result<Value> {
        self.ask(json!(["evaluate", expression]))
    }

    pub fn press(&mut self, key: &str) -> Result<()> {
        self.ask(json!(["press", key])).map(drop)
    }

    pub fn click(&mut self, selector: &str) -> Result<()> {
        self.ask(json!(["click", selector])).map(drop)
    }

    pub fn fill(&mut self, name: &str, text: &str) -> Result<()> {
        self.ask(json!(["fill", format!("input[name={name}]"), text])).map(drop)
    }

    pub fn choose(&mut self, name: &str, label: &str) -> Result<()> {
        self.ask(json!(["choose", format!("select[name={name}]"), label])).map(drop)
    }

    /// Confirms the open dialog, which must be fit to [look](Self::look) at, and must succeed.
    pub fn confirm(&mut self) -> Result<()> {
        self.see("dialog form")?;
        self.miss(".preview:has-text('Asking the hub')")?;
        let title = self.texts("dialog h2")?.concat().to_lowercase();
        self.look(&format!("dialog-{}", title.replace(|it: char| !it.is_alphanumeric(), "-")))?;
        self.click("dialog button.primary")?;
        self.miss("dialog form")
    }

    pub fn see(&mut self, selector: &str) -> Result<()> {
        self.ask(json!(["see", selector])).map(drop)
    }

    /// Waits until nothing matches.
    pub fn miss(&mut self, selector: &str) -> Result<()> {
        self.ask(json!(["miss", selector])).map(drop)
    }

    pub fn texts(&mut self, selector: &str) -> Result<Vec<String>> {
        Ok(serde_json::from_value(self.ask(json!(["texts", selector]))?)?)
    }

    /// The addresses that the page has asked for since the last time.
    pub fn calls(&mut self) -> Result<Vec<String>> {
        Ok(serde_json::from_value(self.ask(json!(["calls"]))?)?)
    }

    /// Fails if the page scrolls sideways or breaks a rule of axe, at either width. Saves pictures
    /// in `SMM_SCREENSHOTS`.
    pub fn look(&mut self, name: &str) -> Result<()> {
        for (form, width, height, scheme) in
            [("phone", 375, 900, "dark"), ("desk", 1280, 1000, "light")]
        {
            self.ask(json!(["resize", width, height]))?;
            self.ask(json!(["scheme", scheme]))?;
            if let Ok(folder) = env::var("SMM_SCREENSHOTS") {
                // The picture of the mesh is fitted to the new width by the next read.
                std::thread::sleep(Duration::from_millis(1200));
                self.ask(json!(["shoot", format!("{folder}/{name}-{form}.png")]))?;
            }
            let overflow = self.evaluate(OVERFLOW)?;
            ensure!(overflow.as_i64() <= Some(0), "{name} is {overflow} px too wide for a {form}");
            let violations = self.ask(json!(["violations"]))?;
            ensure!(violations == json!([]), "{name} fails axe on a {form}: {violations:#}");
        }
        Ok(())
    }

    pub fn look_at_every_page(&mut self, scene: &str) -> Result<()> {
        PAGES.into_iter().rev().try_for_each(|page| {
            self.visit(page)?;
            self.look(&format!("{scene}-{}", page.to_lowercase()))
        })
    }

    /// Fails if a script failed or the content security policy blocked something.
    pub fn close(mut self) -> Result<()> {
        let faults = self.ask(json!(["faults"]))?;
        ensure!(faults == json!([]), "{faults:#}");
        Ok(())
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        // Waiting closes its input, and at that it closes Chromium.
        let _ = self.driver.wait();
    }
}
