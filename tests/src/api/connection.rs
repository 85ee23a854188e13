use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use anyhow::{Context, Result};

use super::Api;
use crate::{Host, eventually};

/// One TLS connection with a caller's identity, on which HTTP is spoken by hand.
pub struct Connection {
    openssl: Child,
    arriving: Receiver<Vec<u8>>,
    heard: String,
}

impl Connection {
    pub fn open(api: &Api) -> Result<Self> {
        let mut command = Host::command("openssl");
        command.args(["s_client", "-quiet", "-connect", api.url.trim_start_matches("https://")]);
        command.args(["-CAfile", "ca.pem", "-cert", "certificate.pem", "-key", "key.pem"]);
        command.current_dir(&api.folder).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut openssl = api.host.spawn(command.stderr(Stdio::null()))?;
        let mut output = openssl.stdout.take().context("no pipe from openssl")?;
        let (sender, arriving) = channel();
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut buffer)
                && sender.send(buffer[..length].to_vec()).is_ok()
            {}
        });
        Ok(Self { openssl, arriving, heard: String::new() })
    }

    pub fn say(&mut self, text: &str) -> Result<()> {
        Ok(self.openssl.stdin.as_mut().context("no pipe to openssl")?.write_all(text.as_bytes())?)
    }

    pub fn get(&mut self, path: &str) -> Result<()> {
        self.say(&format!("GET {path} HTTP/1.1\r\nHost: hub\r\n\r\n"))
    }

    /// Waits for this text, and forgets all up to its end.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> Result<()> {
        let heard = eventually(&format!("the hub says {text:?}"), || {
            self.heard.extend(self.arriving.try_iter().flatten().map(char::from));
            Ok(self.heard.contains(text))
        });
        heard.with_context(|| self.heard.clone())?;
        self.heard = self.heard.split_once(text).unwrap_or_default().1.into();
        Ok(())
    }

    /// Waits until the hub hangs up, and returns its last words.
    #[track_caller]
    pub fn expect_end(&mut self) -> Result<String> {
        eventually("the hub hangs up", || Ok(self.openssl.try_wait()?.is_some()))?;
        self.heard.extend(self.arriving.iter().flatten().map(char::from));
        Ok(std::mem::take(&mut self.heard))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Both fail only for a process that is gone already.
        let _ = self.openssl.kill();
        let _ = self.openssl.wait();
    }
}
