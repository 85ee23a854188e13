use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::thread;

use crate::Host;

/// Carries each connection to `listener` on to a loopback port of the host, as `ssh -L` would, for
/// as long as this process lives.
pub fn forward(listener: TcpListener, host: Host, port: u16) {
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = host.enter(|| TcpStream::connect((Ipv4Addr::LOCALHOST, port))) else {
                continue;
            };
            thread::spawn(move || {
                thread::scope(|scope| {
                    scope.spawn(|| carry(&near, &far));
                    carry(&far, &near);
                })
            });
        }
    });
}

fn carry(mut from: &TcpStream, mut to: &TcpStream) {
    // However one side ends, the other is told.
    let _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
    let _ = to.shutdown(Shutdown::Write);
}
