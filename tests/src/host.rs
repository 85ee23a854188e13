use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::stat::Mode;

use crate::thread::on_spare_thread;
use crate::user_namespace::UserNamespace;
use crate::{Outcome, eventually, host_files, programs};

const SEARCH_PATH: &str =
    "/run/lab/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A machine made of namespaces, with its own network, processes, `/etc`, `/run`, `/tmp`,
/// `/var/lib` and `/usr/libexec`.
///
/// Its first process lives on a pipe from this one, so the host vanishes with the last clone of
/// this handle, or with this process however it ends.
#[derive(Clone)]
pub struct Host(Arc<Namespaces>);

struct Namespaces {
    name: String,
    lifeline: Mutex<Option<ChildStdin>>,
    net: File,
    mount: File,
    uts: File,
    pid: File,
    user: Option<UserNamespace>,
}

impl Host {
    pub fn boot(name: &str) -> Result<Self> {
        Self::boot_in(name, None)
    }

    /// One whose programs run as in an unprivileged container.
    pub fn boot_in_user_namespace(name: &str) -> Result<Self> {
        Self::boot_in(name, Some(UserNamespace::create()?))
    }

    pub fn is_in_user_namespace(&self) -> bool {
        self.0.user.is_some()
    }

    fn boot_in(name: &str, user: Option<UserNamespace>) -> Result<Self> {
        ensure!(
            nix::unistd::geteuid().is_root(),
            "the lab needs root to make namespaces; `make test` and `make demo` take it"
        );
        on_spare_thread(|| Namespaces::create(name, user).map_err(io::Error::other))
            .map(|namespaces| Self(Arc::new(namespaces)))
            .with_context(|| format!("cannot boot the lab host {name}"))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Kills every process of the host.
    pub fn power_off(&self) {
        self.0.lifeline.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Runs `work` with the host's network and files. A socket made there stays in that network.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> io::Result<T> + Send) -> Result<T> {
        on_spare_thread(|| {
            setns(&self.0.net, CloneFlags::CLONE_NEWNET)?;
            setns(&self.0.uts, CloneFlags::CLONE_NEWUTS)?;
            setns(&self.0.mount, CloneFlags::CLONE_NEWNS)?;
            work()
        })
        .with_context(|| format!("on {}", self.name()))
    }

    /// Like [`Host::enter`], for work that takes a port. A socket that this process has closed keeps
    /// its port until every child that other threads are starting has exec'd.
    #[track_caller]
    pub fn bind<T: Send>(&self, work: impl Fn() -> io::Result<T> + Sync) -> Result<T> {
        let mut bound = None;
        eventually(&format!("the port on {} is free", self.name()), || {
            bound = self.enter(|| match work() {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => Ok(None),
                other => other.map(Some),
            })?;
            Ok(bound.is_some())
        })?;
        bound.context("no socket")
    }

    /// Starts a command, made by [`Host::command`], as a process of the host and a child of ours.
    pub fn spawn(&self, command: &mut Command) -> Result<Child> {
        self.enter(|| {
            setns(&self.0.pid, CloneFlags::CLONE_NEWPID)?;
            self.0.user.iter().try_for_each(|user| user.confine(command))?;
            command.spawn()
        })
        .with_context(|| format!("cannot start {:?}", command.get_program()))
    }

    /// Starts a command with the host's network, and this machine's files and processes.
    pub fn spawn_in_network(&self, command: &mut Command) -> Result<Child> {
        on_spare_thread(|| {
            setns(&self.0.net, CloneFlags::CLONE_NEWNET)?;
            command.spawn()
        })
        .with_context(|| format!("cannot start {:?}", command.get_program()))
    }

    /// A command that inherits no environment and no input.
    pub fn command(program: &str) -> Command {
        let mut command = Command::new(locate(program));
        command.arg0(program).env_clear().env("PATH", SEARCH_PATH).stdin(Stdio::null());
        command
    }

    pub fn output(&self, command: &mut Command) -> Result<Outcome> {
        let child = self.spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        Ok(Outcome::new(command, child.wait_with_output()?))
    }

    /// Like [`Host::output`], with `input` on stdin.
    pub fn feed(&self, command: &mut Command, input: &str) -> Result<Outcome> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn(command)?;
        let mut stdin = child.stdin.take().context("no pipe to the command")?;
        thread::scope(|scope| {
            // A command may end without reading it all.
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            Ok(Outcome::new(command, child.wait_with_output()?))
        })
    }

    /// The IPv4 address that the host's resolver gives for a name.
    pub fn resolve(&self, name: &str) -> Result<Option<Ipv4Addr>> {
        let answer = self.attempt(&format!("getent ahostsv4 {name}"))?.stdout;
        Ok(answer.split_whitespace().next().map(str::parse).transpose()?)
    }

    /// Runs a command line that is split at white space, however it ends.
    pub fn attempt(&self, line: &str) -> Result<Outcome> {
        let mut words = line.split_whitespace();
        let program = words.next().context("an empty command line")?;
        self.output(Self::command(program).args(words))
    }

    /// Like [`Host::attempt`], but the command must succeed. Returns its stdout.
    pub fn run(&self, line: &str) -> Result<String> {
        self.attempt(line)?.success()
    }

    /// Runs a shell script, which must succeed. Returns its stdout.
    pub fn sh(&self, script: &str) -> Result<String> {
        self.output(Self::command("sh").args(["-euc", script]))?.success()
    }

    pub fn read(&self, path: &str) -> Result<String> {
        self.enter(|| fs::read_to_string(path)).with_context(|| format!("cannot read {path}"))
    }

    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        self.enter(|| fs::write(path, text)).with_context(|| format!("cannot write {path}"))
    }

    /// Sets a network sysctl, named as below `/proc/sys/net`.
    pub fn tune(&self, setting: &str, value: u8) -> Result<()> {
        self.write(&format!("/proc/sys/net/{setting}"), &value.to_string())
    }

    /// Installs one of the programs under test.
    pub fn install(&self, program: &str) -> Result<()> {
        self.install_file(&programs::tested(program)?)
    }

    /// Installs the program that cargo has built, whatever `SMM_BIN_DIR` says. As with dpkg, a
    /// process that runs the former one goes on.
    pub fn upgrade(&self, program: &str) -> Result<()> {
        self.install_file(&programs::built(program)?)
    }

    /// The helper is a file of the host's own, since its place and rights matter.
    fn install_file(&self, source: &Path) -> Result<()> {
        let copy = programs::shared_copy(source)?;
        let name = source.file_name().context("a program has a name")?;
        if Path::new(programs::HELPER).ends_with(name) {
            return self.run(&format!("install {} {}", copy.display(), programs::HELPER)).map(drop);
        }
        self.enter(|| {
            symlink(copy, "/run/lab/program")?;
            fs::rename("/run/lab/program", Path::new("/run/lab/bin").join(name))
        })
    }

    /// Joins two hosts by a cable. Both ends are left down.
    pub fn cable(&self, near_end: &str, other: &Host, far_end: &str) -> Result<()> {
        // Hosts cannot see each other's processes, so the namespace travels as stdin.
        let mut ip = Self::command("ip");
        ip.args(["link", "add", near_end, "type", "veth", "peer", "name", far_end]);
        ip.args(["netns", "/proc/self/fd/0"]).stdin(other.0.net.try_clone()?);
        self.output(&mut ip)?.success().map(drop)
    }

    /// Hands the host's namespaces to every program started from now on, for as long as the result
    /// lives. Gives the options that take `nsenter` there.
    pub fn share(&self) -> Result<(String, Vec<OwnedFd>)> {
        let (mut options, mut shared) = (String::new(), Vec::new());
        for (kind, file) in [("net", &self.0.net), ("mount", &self.0.mount), ("uts", &self.0.uts)] {
            let inheritable = nix::unistd::dup(file)?;
            options += &format!(" --{kind}=/proc/self/fd/{}", inheritable.as_raw_fd());
            shared.push(inheritable);
        }
        Ok((options, shared))
    }
}

/// A program that has to be searched for is started by a fork, which takes long in a large process.
fn locate(program: &str) -> PathBuf {
    let mut places = SEARCH_PATH.split(':').map(|folder| Path::new(folder).join(program));
    let found = match program {
        "smm" | "smm-agent" => places.next(),
        "sh" | "ip" | "install" | "nft" | "wg" | "curl" => places.find(|it| it.exists()),
        _ => None,
    };
    found.unwrap_or_else(|| program.into())
}

impl Namespaces {
    fn create(name: &str, user: Option<UserNamespace>) -> Result<Self> {
        // Opened first: once the host has mounted its own /proc, this thread is not in it.
        let own = File::open("/proc/thread-self/ns")?;
        let open = |kind: &str| {
            let flags = nix::fcntl::OFlag::O_RDONLY | nix::fcntl::OFlag::O_CLOEXEC;
            nix::fcntl::openat(&own, kind, flags, Mode::empty()).map(File::from)
        };
        programs::enter()?;
        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWUTS)?;
        user.iter().try_for_each(|user| setns(&user.net, CloneFlags::CLONE_NEWNET))?;
        fs::write("/proc/sys/kernel/hostname", name)?;
        host_files::make(name)?;
        unshare(CloneFlags::CLONE_NEWPID)?;
        let mut init = Host::command("sh")
            .args(["-c", include_str!("host.sh"), "init"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut greeting = String::new();
        BufReader::new(init.stdout.take().context("no pipe from the host")?)
            .read_line(&mut greeting)?;
        ensure!(greeting == "ready\n", "its set-up failed: {}", init.wait()?);
        Ok(Self {
            name: name.to_owned(),
            lifeline: Mutex::new(init.stdin.take()),
            net: open("net")?,
            mount: open("mnt")?,
            uts: open("uts")?,
            pid: open("pid_for_children")?,
            user,
        })
    }
}
