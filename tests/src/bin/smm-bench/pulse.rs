//! A UDP stream fine enough to time a Link's opening and closing to the millisecond.

use std::net::{SocketAddr, UdpSocket};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use smm_lab::PATIENCE;
use smm_lab::probe::Path;
use socket2::{Domain, Socket, Type};

const BEAT: Duration = Duration::from_millis(1);
/// Longer than a busy hub stalls a stream.
const QUIET: Duration = Duration::from_millis(250);

/// It sends until it is dropped.
pub struct Pulse {
    /// When each datagram was sent, and when it arrived.
    arrivals: Receiver<(Instant, Instant)>,
    _sending: Receiver<()>,
}

impl Pulse {
    pub fn start(path: &Path) -> Result<Self> {
        let destination = (path.target.address, path.port);
        let listener = path.target.host.enter(|| Socket::new(Domain::IPV4, Type::DGRAM, None))?;
        // The pulse before may hold the port for a moment yet.
        listener.set_reuse_address(true)?;
        listener.bind(&SocketAddr::from(destination).into())?;
        let listener = UdpSocket::from(listener);
        let sender = path.source.host.enter(|| UdpSocket::bind((path.source.address, 0)))?;
        // That pulse's last datagrams are stamped by another clock.
        listener.connect(sender.local_addr()?)?;
        listener.set_nonblocking(true)?;
        while listener.recv(&mut [0; 8]).is_ok() {}
        listener.set_nonblocking(false)?;
        listener.set_read_timeout(Some(QUIET))?;
        let ((arrived, arrivals), (wanted, _sending)) = (channel(), channel());
        let (epoch, still_wanted) = (Instant::now(), wanted.clone());
        thread::spawn(move || {
            while wanted.send(()).is_ok() {
                // A datagram that the sender's kernel refuses is lost like any other.
                let _ = sender.send_to(&epoch.elapsed().as_secs_f64().to_be_bytes(), destination);
                thread::sleep(BEAT);
            }
        });
        thread::spawn(move || {
            let mut stamp = [0; 8];
            while still_wanted.send(()).is_ok() {
                if listener.recv(&mut stamp).is_ok() {
                    let sent = epoch + Duration::from_secs_f64(f64::from_be_bytes(stamp));
                    let _ = arrived.send((sent, Instant::now()));
                }
            }
        });
        Ok(Self { arrivals, _sending })
    }

    /// When the first datagram that was sent after `moment` arrived.
    pub fn first_since(&self, moment: Instant) -> Result<Instant> {
        loop {
            let (sent, arrived) =
                self.arrivals.recv_timeout(PATIENCE).context("the Link did not open")?;
            if sent > moment {
                return Ok(arrived);
            }
        }
    }

    /// When the last datagram arrived, on a Link that was said to be closed at `closed`. On a busy
    /// machine none may have come since the one that showed the stream to be live.
    pub fn last(&self, closed: Instant) -> Result<Option<Instant>> {
        let mut last = None;
        while let Ok((sent, arrived)) = self.arrivals.recv_timeout(QUIET) {
            ensure!(sent < closed, "a disabled Link still carries data");
            last = Some(arrived);
        }
        Ok(last)
    }
}
