//! Empty PostgreSQL databases for tests that have no lab.
//!
//! One server serves all the tests of a process. It listens on a Unix socket alone, and goes with its
//! temporary folder when the process ends, however that ends.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, anyhow, ensure};

/// It belongs to the role `smm`, which is no superuser. Dropping this drops it.
pub struct ScratchDatabase {
    server: &'static Server,
    name: String,
}

struct Server {
    folder: String,
    programs: PathBuf,
    /// The server ends when this one's stdin closes.
    _keeper: Child,
}

static SERVER: LazyLock<Result<Server>> = LazyLock::new(Server::start);
static CREATED: AtomicU32 = AtomicU32::new(0);

/// The folder that `scripts/unpack-postgresql` has made: `bin`, `libraries` and `data.tar`.
pub fn unpacked() -> Result<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/unpacked/postgresql");
    folder.canonicalize().context("the tests' PostgreSQL is missing; run `make postgresql`")
}

impl ScratchDatabase {
    pub fn create() -> Result<Self> {
        let server = SERVER.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let name = format!("test{}", CREATED.fetch_add(1, Ordering::Relaxed));
        server.sql("smm", &format!("CREATE DATABASE {name} OWNER smm STRATEGY file_copy"))?;
        Ok(Self { server, name })
    }

    pub fn url(&self) -> String {
        format!("postgres://smm@/{}?host={}", self.name, self.server.folder)
    }

    /// Runs statements as the superuser. Gives a line for each row, with `|` between the columns.
    pub fn sql(&self, statements: &str) -> Result<String> {
        self.server.sql(&self.name, statements)
    }
}

impl Drop for ScratchDatabase {
    fn drop(&mut self) {
        // If this fails, the database goes with the server.
        let _ = self.server.sql("smm", &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

impl Server {
    fn start() -> Result<Self> {
        let programs = unpacked()?;
        let mut keeper = Command::new("sh")
            .args(["-c", include_str!("server.sh"), "server"])
            .arg(&programs)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Ctrl-C must not keep it from tidying up.
            .process_group(0)
            .spawn()?;
        let mut folder = String::new();
        BufReader::new(keeper.stdout.take().context("no pipe")?).read_line(&mut folder)?;
        ensure!(!folder.is_empty(), "PostgreSQL did not start: {}", keeper.wait()?);
        Ok(Self { folder: folder.trim_end().into(), programs, _keeper: keeper })
    }

    fn sql(&self, database: &str, statements: &str) -> Result<String> {
        let output = Command::new(self.programs.join("bin/psql"))
            .env_clear()
            .env("LD_LIBRARY_PATH", self.programs.join("libraries"))
            .args(["-XAtq", "-h", &self.folder, "-U", "postgres", "-d", database, "-c", statements])
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim_end().into())
    }
}
