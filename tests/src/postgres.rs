use std::fs::File;
use std::net::Ipv4Addr;
use std::process::Command;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{Daemon, Host, Underlay, eventually, programs};

const DATA: &str = "/var/lib/postgresql";

/// Debian's PostgreSQL on a host of its own. It takes TLS alone, from a role that is no superuser
/// and owns the database `smm`.
pub struct Postgres {
    pub host: Host,
    /// On the underlay's switch.
    pub port: u8,
    programs: String,
    server: Option<Daemon>,
}

/// The server goes on when this is dropped.
pub struct FrozenPostgres(Vec<Pid>);

impl Postgres {
    pub const PASSWORD: &str = "hush-hush-7Qx";
    /// Where [`Self::give_ca_to`] puts the CA's certificate.
    pub const CA_FILE: &str = "/etc/postgres-ca.pem";

    pub fn address(&self) -> Ipv4Addr {
        Underlay::address(self.port)
    }

    /// With the password, and with [`Self::CA_FILE`].
    pub fn url(&self) -> String {
        Self::url_of(&[self])
    }

    /// One that names a primary and its replicas.
    pub fn url_of(servers: &[&Self]) -> String {
        let hosts = Vec::from_iter(servers.iter().map(|it| it.address().to_string())).join(",");
        format!("postgres://smm:{}@{hosts}/smm?sslrootcert={}", Self::PASSWORD, Self::CA_FILE)
    }

    pub fn ca(&self) -> Result<String> {
        self.host.read(&format!("{DATA}/ca.pem"))
    }

    pub fn give_ca_to(&self, host: &Host) -> Result<()> {
        host.write(Self::CA_FILE, &self.ca()?)
    }

    /// Runs statements as the superuser. Gives a line for each row, with `|` between the columns.
    pub fn sql(&self, statements: &str) -> Result<String> {
        let mut psql = self.command("psql");
        psql.args(["-XAtq", "-h", "/tmp", "-U", "postgres", "-d", "smm", "-c", statements]);
        Ok(self.host.output(&mut psql)?.success()?.trim_end().into())
    }

    /// Does nothing if it runs.
    pub fn start(&mut self) -> Result<()> {
        if self.server.is_none() {
            let mut postgres = self.command("postgres");
            postgres.args(["-k", "/tmp", "-c", "listen_addresses=*"]);
            let started = Daemon::start(&self.host, "postgres", &mut postgres);
            self.server = Some(started.with_context(|| self.log())?);
        }
        Ok(())
    }

    /// As its administrator would.
    pub fn stop(&mut self) -> Result<()> {
        self.shut_down("fast")
    }

    /// With no checkpoint, and no word to its replicas.
    pub fn crash(&mut self) -> Result<()> {
        self.shut_down("immediate")
    }

    /// Suspends all its processes. The kernel still takes connections and data for them.
    pub fn freeze(&self) -> Result<FrozenPostgres> {
        let first = self.server.as_ref().context("PostgreSQL is not running")?.id().try_into()?;
        let mut frozen = FrozenPostgres(vec![Pid::from_raw(first)]);
        kill(frozen.0[0], Signal::SIGSTOP)?;
        let all = procfs::process::all_processes()?.filter_map(|it| it.ok()?.stat().ok());
        let children = all.filter(|it| it.ppid == first).map(|it| Pid::from_raw(it.pid));
        frozen.0.extend(children.filter(|&child| kill(child, Signal::SIGSTOP).is_ok()));
        Ok(frozen)
    }

    /// Changes a setting of the running server, for connections from now on.
    pub fn set(&self, name: &str, value: &str) -> Result<()> {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"))?;
        self.sql("SELECT pg_reload_conf()")?;
        eventually("the setting holds", || Ok(self.sql(&format!("SHOW {name}"))? == value))
            .map(drop)
    }

    /// For a replica: waits until it has all that `primary` has now.
    pub fn catch_up_with(&self, primary: &Self) -> Result<()> {
        let position = primary.sql("SELECT pg_current_wal_flush_lsn()")?;
        let question = format!("SELECT pg_last_wal_replay_lsn() >= '{position}'");
        eventually("the replica has caught up", || Ok(self.sql(&question)? == "t")).map(drop)
    }

    /// For a replica: it gets nothing more from its primary.
    pub fn fall_behind(&self) -> Result<()> {
        self.set("primary_conninfo", "")?;
        let receivers = "SELECT count(*) FROM pg_stat_wal_receiver";
        eventually("the replica has stopped streaming", || Ok(self.sql(receivers)? == "0"))
            .map(drop)
    }

    /// For a replica: it takes writes from now on.
    pub fn promote(&self) -> Result<()> {
        self.sql("SELECT pg_promote(wait => false)")?;
        eventually("it is promoted", || Ok(self.sql("SHOW transaction_read_only")? == "off"))
            .map(drop)
    }

    pub fn log(&self) -> String {
        self.host.read("/run/lab/postgres.log").unwrap_or_default()
    }

    pub(crate) fn boot_host(name: &str) -> Result<Host> {
        Self::shared_programs().and_then(|_| Host::boot(name))
    }

    pub(crate) fn primary(host: Host, port: u8) -> Result<Self> {
        let postgres = Self::on(host, port)?;
        let archive = File::open(smm_lab_postgres::unpacked()?.join("data.tar"))?;
        let mut unpack = Host::command("tar");
        postgres.host.output(unpack.args(["-C", DATA, "-xf", "-"]).stdin(archive))?.success()?;
        postgres.set_up()
    }

    pub(crate) fn replica(host: Host, port: u8, primary: &Self) -> Result<Self> {
        let postgres = Self::on(host, port)?;
        let mut copy = postgres.command("pg_basebackup");
        copy.args(["-D", DATA, "-U", "postgres", "-h", &primary.address().to_string()]);
        copy.args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]);
        postgres.host.output(copy.arg("--wal-method=fetch"))?.success()?;
        postgres.set_up()
    }

    fn on(host: Host, port: u8) -> Result<Self> {
        host.run(&format!("install -d -m 700 -o 65534 -g 65534 {DATA}"))?;
        Ok(Self { host, port, programs: Self::shared_programs()?, server: None })
    }

    fn set_up(mut self) -> Result<Self> {
        let mut script = Host::command("sh");
        script.args(["-c", include_str!("postgres.sh"), "set-up", DATA]);
        self.host.output(script.arg(self.address().to_string()))?.success()?;
        self.start().map(|()| self)
    }

    fn shared_programs() -> Result<String> {
        Ok(programs::shared_folder(&smm_lab_postgres::unpacked()?)?.display().to_string())
    }

    fn shut_down(&mut self, mode: &str) -> Result<()> {
        if let Some(_server) = self.server.take() {
            self.host.output(self.command("pg_ctl").args(["stop", "-m", mode]))?.success()?;
        }
        Ok(())
    }

    /// A server that is killed would leave its System V memory behind in the machine's namespace.
    fn command(&self, program: &str) -> Command {
        let mut command = Host::command("unshare");
        command.args(["--ipc", "--setuid", "65534", "--setgid", "65534"]);
        command.arg(format!("{}/bin/{program}", self.programs)).env("PGDATA", DATA);
        command.env("LD_LIBRARY_PATH", format!("{}/libraries", self.programs));
        command
    }
}

impl Drop for FrozenPostgres {
    fn drop(&mut self) {
        for &process in &self.0 {
            // It fails only for a process that is gone.
            let _ = kill(process, Signal::SIGCONT);
        }
    }
}
