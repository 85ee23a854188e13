use std::fs::{self, OpenOptions, Permissions};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::panic::Location;
use std::process::{Child, Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::{Host, eventually};

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub command: String,
    /// `None` after death by a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub(crate) fn new(command: &Command, output: Output) -> Self {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        Self {
            command: words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" "),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// The stdout of a command that had to succeed.
    pub fn success(self) -> Result<String> {
        let Self { command, code, stdout, stderr } = self;
        ensure!(code == Some(0), "`{command}` ended with {code:?}\n{stdout}{stderr}");
        Ok(stdout)
    }

    /// The stderr of a command that had to fail, and to say `cause`.
    #[track_caller]
    pub fn refusal(self, cause: &str) -> Result<String> {
        let caller = Location::caller();
        let refused = self.code.is_some_and(|code| code != 0) && self.stderr.contains(cause);
        ensure!(refused, "{caller}: expected a refusal that says {cause:?}, not {self:?}");
        Ok(self.stderr)
    }

    pub fn json(&self) -> Result<Value> {
        serde_json::from_str(&self.stdout).with_context(|| format!("no JSON in {self:?}"))
    }
}

/// A foreground daemon on a host. Dropping it is `kill -9`.
pub struct Daemon(Child);

impl Daemon {
    /// Starts it and waits, as systemd would, for `READY=1`. Its output is appended to
    /// `/run/lab/NAME.log` on the host.
    pub fn start(host: &Host, name: &str, command: &mut Command) -> Result<Self> {
        let socket_path = format!("/run/lab/{name}.notify");
        let (log, notices) = host.enter(|| {
            let log_path = format!("/run/lab/{name}.log");
            let log = OpenOptions::new().create(true).append(true).open(log_path)?;
            // Only a restart finds one there.
            let _ = fs::remove_file(&socket_path);
            let notices = UnixDatagram::bind(&socket_path)?;
            fs::set_permissions(&socket_path, Permissions::from_mode(0o666))?;
            Ok((log, notices))
        })?;
        notices.set_nonblocking(true)?;

        command.env("NOTIFY_SOCKET", &socket_path).stdout(log.try_clone()?).stderr(log);
        let mut daemon = Self(host.spawn(command)?);
        eventually(&format!("{name} is ready"), || {
            if let Some(status) = daemon.0.try_wait()? {
                bail!("{name} ended while starting: {status}");
            }
            let mut notice = [0; 512];
            match notices.recv(&mut notice) {
                Ok(length) => Ok(String::from_utf8_lossy(&notice[..length]).contains("READY=1")),
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
                Err(error) => Err(error.into()),
            }
        })?;
        Ok(daemon)
    }

    /// For a program that does not say when it is ready: it waits until that TCP port takes a connection.
    pub fn listening(host: &Host, port: u16, command: &mut Command) -> Result<Self> {
        let daemon = Self(host.spawn(command.stdout(Stdio::null()).stderr(Stdio::null()))?);
        eventually(&format!("port {port} is listened on"), || {
            Ok(host.enter(|| TcpStream::connect((Ipv4Addr::LOCALHOST, port))).is_ok())
        })?;
        Ok(daemon)
    }

    /// The process id as this process sees it, not as the host does.
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// Suspends it until the returned value is dropped.
    pub fn freeze(&self) -> Result<Frozen<'_>> {
        self.signal(Signal::SIGSTOP).map(|()| Frozen(self))
    }

    /// Stops it as systemd would.
    pub fn terminate(mut self) -> Result<()> {
        self.signal(Signal::SIGTERM)?;
        eventually("the daemon obeys SIGTERM", || Ok(self.0.try_wait()?.is_some())).map(drop)
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.id().try_into()?), signal)?)
    }
}

pub struct Frozen<'a>(&'a Daemon);

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        // It fails only for a process that is gone.
        let _ = self.0.signal(Signal::SIGCONT);
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Both fail only for a process that is gone already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
