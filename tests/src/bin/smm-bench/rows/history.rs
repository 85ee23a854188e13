//! What it costs to record who did reach a node, and to ask who could.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::scope;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use smm_lab::eventually;
use smm_lab::probe::Path;
use smm_model::Time;

use crate::Bench;
use crate::meshes::Mesh;
use crate::report::{Line, Target, grouped, rounds, timed};

const DAY: i64 = 24 * 60 * 60 * 1000;
const CLIENTS: usize = 4;

/// So many audit records over 80 days, and a span of an hour for each. That is twice the spans that
/// a hub would have, as each takes a record to begin and another to end.
const PAST: &str = "
    CREATE TEMP TABLE past AS
        WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i + 1 < :count)
        SELECT i, :first + i * (80 * 86400000 / :count) AS at, 'job-' || (i % 5000) AS source,
               iif(i % 10 = 0, 'target', 'host-' || (i % 1000)) AS target
        FROM n;
    INSERT INTO audit (recorded_at, actor, action, subject, details)
        SELECT at, 'operator:bob', 'link.create', lower(hex(randomblob(18))),
               json_object('sourceNodeId', source, 'targetNodeId', target, 'protocol', 'tcp', 'port', 22)
        FROM past;
    INSERT INTO access_spans
        SELECT NULL, source, target, 'tcp', 22, at, at + 3600000, 0, 0, '[]',
               json_object('id', lower(hex(randomblob(18))), 'kind', 'operator', 'owner', 'operator:bob', 'reason', 'a deploy')
        FROM past;
    UPDATE counters SET value = :first WHERE name = 'access-history-begun';";

/// One hub, whose recording is switched on and off. The time runs until every flow is stored. Entries
/// leave conntrack after a second, and it is listed each second, so that the whole cost falls in that time.
pub fn flows(bench: &Bench) -> Result<Vec<Line>> {
    let (mut mesh, count) = (Mesh::build(bench.size.links[0])?, bench.size.connections);
    let address = (mesh.tcp.target.address, mesh.tcp.port);
    let listener = mesh.tcp.target.host.bind(|| TcpListener::bind(address))?;
    mesh.lab.hub.host.tune("netfilter/nf_conntrack_tcp_timeout_time_wait", 1)?;
    let mut rate = |is_on: bool| -> Result<f64> {
        mesh.lab.hub.settings.insert("Control__Flows", is_on.to_string());
        mesh.lab.hub.flush_conntrack()?;
        mesh.lab.hub.start_control()?;
        mesh.lab.hub.settle()?;
        let ask = || mesh.lab.hub.smm("flows --limit 1");
        ask()?;
        // The kernel's own settings are a part of the cost.
        for (setting, usual) in
            [("acct", 0), ("timestamp", 0), ("events", 2)].into_iter().filter(|_| !is_on)
        {
            mesh.lab.hub.host.tune(&format!("netfilter/nf_conntrack_{setting}"), usual)?;
        }
        let began = Time::now();
        let millis = timed(|| {
            scope(|scope| {
                let (path, listener, (done, is_done)) =
                    (&mesh.tcp, &listener, mpsc::channel::<()>());
                let clients = scope.spawn(move || {
                    let _done = done;
                    connect_many(path, listener, count)
                });
                while is_done.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout)
                {
                    ask()?;
                }
                clients.join().map_err(|_| anyhow!("a client panicked"))?
            })?;
            ask()
        })?;
        let sql = "SELECT count(*) FROM flows WHERE began_at >= ?1";
        let stored: usize =
            mesh.database("flows.db")?.query_row(sql, [began.millis()], |row| row.get(0))?;
        let made = count.next_multiple_of(CLIENTS);
        ensure!(
            stored == if is_on { made } else { 0 },
            "{stored} of {made} connections are stored"
        );
        Ok(made as f64 * 1e3 / millis)
    };
    let mut is_on_first = false;
    let [on, off] = rounds(2 * bench.size.few, "a second", || {
        is_on_first = !is_on_first;
        let [first, second] = [rate(is_on_first)?, rate(!is_on_first)?];
        Ok(if is_on_first { [first, second] } else { [second, first] })
    })?;
    mesh.close();
    let work = format!(
        "New TCP connections, {} by {CLIENTS} clients, each stored as a flow",
        grouped(count)
    );
    Ok(vec![Line::new(work, on).beside("not recording", off).target(Target::RatioAtLeast(0.95))])
}

pub fn access(bench: &Bench) -> Result<Vec<Line>> {
    let (mesh, count) = (Mesh::build(bench.size.links[0])?, bench.size.audit_records);
    let first = Time::now().millis() - 81 * DAY;
    let past = PAST.replace(":count", &count.to_string()).replace(":first", &first.to_string());
    mesh.database("control.db")?.execute_batch(&past)?;
    eventually("control can write again", || Ok(mesh.pass().is_ok()))?;
    // The oldest moment costs the most, as every span has ended after it.
    let ask = |filter: &str| {
        timed(|| {
            let answer = mesh
                .lab
                .hub
                .json(&format!("access {filter} --at {}", Time::from_millis(first + 1)))?;
            ensure!(answer["access"][0]["source"]["name"] == "job-0", "a wrong answer: {answer}");
            Ok(())
        })
    };
    let [one, all] = rounds(bench.size.many, "ms", || Ok([ask("--to target")?, ask("")?]))?;
    mesh.close();
    let line = |command: &str, samples| {
        let work = format!("`smm {command}`, {} audit records and as many spans", grouped(count));
        Line::new(work, samples).target(Target::AllUnder(1000.0))
    };
    Ok(vec![line("access --to NODE --at TIME", one), line("access --at TIME", all)])
}

/// Each carries a byte each way, and the server closes it. Gives how many it made.
pub fn connect_many(path: &Path, listener: &TcpListener, count: usize) -> Result<usize> {
    let (address, each) = (listener.local_addr()?, count.div_ceil(CLIENTS));
    let serve = || -> Result<()> {
        for _ in 0..each {
            let (mut stream, _) = listener.accept()?;
            stream.read_exact(&mut [0])?;
            stream.write_all(&[7])?;
        }
        Ok(())
    };
    let call = || {
        path.source.host.enter(|| {
            (0..each).try_for_each(|_| {
                let mut stream = TcpStream::connect(address)?;
                stream.write_all(&[7])?;
                stream.read_to_end(&mut Vec::new()).map(drop)
            })
        })
    };
    scope(|scope| {
        let threads =
            Vec::from_iter((0..CLIENTS).flat_map(|_| [scope.spawn(serve), scope.spawn(call)]));
        threads
            .into_iter()
            .try_for_each(|it| it.join().map_err(|_| anyhow!("a client panicked"))?)
    })?;
    Ok(each * CLIENTS)
}
