//! How a request reaches the launcher: a word over a Unix socket, and a line of text back.
//!
//! The sockets are abstract, so a launcher that is killed leaves nothing behind. They have no
//! permissions either, so each side checks who the other is.

use crate::launch::args::{RequestArgs, Wish};
use anyhow::{Context, anyhow, bail, ensure};
use clap::ValueEnum;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

const GRANTED: &str = "+";
const REFUSED: &str = "-";
const CLIENT_PATIENCE: Duration = Duration::from_secs(1);
const MAX_REQUEST_BYTES: u64 = 64;

fn address_of_file(path: &Path) -> io::Result<SocketAddr> {
    let file = path.metadata()?;
    SocketAddr::from_abstract_name(format!("streamscope/file/{}/{}", file.dev(), file.ino()))
}

/// Containers that share a network have process ids of their own.
fn address_of_process(pid: u32) -> io::Result<SocketAddr> {
    let namespace = Path::new("/proc/self/ns/pid")
        .metadata()
        .map_or(0, |it| it.ino());
    SocketAddr::from_abstract_name(format!("streamscope/process/{namespace}/{pid}"))
}

/// Our user and that of the other end.
fn users(stream: &UnixStream) -> io::Result<(u32, u32)> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut bytes = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the descriptor is open, and the output as long as we say.
    unsafe {
        let (socket, peer_at) = (stream.as_raw_fd(), (&raw mut peer).cast());
        match libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            peer_at,
            &mut bytes,
        ) {
            0 => Ok((libc::geteuid(), peer.uid)),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// One for each name by which a run can be meant.
pub struct Listeners(Vec<UnixListener>);

impl Listeners {
    /// A name that is taken is done without. The run matters more than a request.
    pub fn bind(trace: &Path, program: u32) -> Self {
        let addresses = [
            address_of_file(trace),
            address_of_process(std::process::id()),
            address_of_process(program),
        ];
        let bind = |address: io::Result<SocketAddr>| {
            let listener = UnixListener::bind_addr(&address?)?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        Self(addresses.into_iter().flat_map(bind).collect())
    }

    /// Waits so long for requests, and answers those that have come.
    pub fn serve(&self, limit: Duration, mut grant: impl FnMut(Wish) -> anyhow::Result<String>) {
        let mut polled = Vec::from_iter(self.0.iter().map(|listener| libc::pollfd {
            fd: listener.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        }));
        // SAFETY: the array is as long as we say.
        unsafe {
            libc::poll(
                polled.as_mut_ptr(),
                polled.len() as _,
                limit.as_millis() as _,
            )
        };
        for (mut stream, _) in self.0.iter().flat_map(UnixListener::accept) {
            let answer = match read_wish(&stream).and_then(&mut grant) {
                Ok(text) => format!("{GRANTED}{text}"),
                Err(error) => format!("{REFUSED}{error:#}"),
            };
            // The one who asked may have left.
            let _ = stream.write_all(answer.as_bytes());
        }
    }

    /// Ends a wait in [`Self::serve`], and turns later requests away.
    pub fn close(&self) {
        for listener in &self.0 {
            // SAFETY: the descriptor is open.
            unsafe { libc::shutdown(listener.as_raw_fd(), libc::SHUT_RDWR) };
        }
    }
}

fn read_wish(stream: &UnixStream) -> anyhow::Result<Wish> {
    let (ours, theirs) = users(stream)?;
    ensure!(theirs == ours || theirs == 0, "that run is another user's");
    stream.set_read_timeout(Some(CLIENT_PATIENCE))?;
    let mut word = String::new();
    stream.take(MAX_REQUEST_BYTES).read_to_string(&mut word)?;
    Wish::from_str(&word, false)
        .map_err(|_| anyhow!("that run's streamscope does not know this request"))
}

pub fn send(args: &RequestArgs) -> anyhow::Result<ExitCode> {
    let name = args.run.display();
    let pid = args.run.to_str().and_then(|text| text.parse().ok());
    let address = match pid {
        Some(pid) => address_of_process(pid),
        None => address_of_file(&args.run),
    };
    let mut stream =
        (address.and_then(|address| UnixStream::connect_addr(&address))).map_err(|_| {
            anyhow!(
                "no run is being recorded as {name}\n\
             Name the trace of a `streamscope record` that is still running on this machine and in \
             this container, or give its process id or its program's."
            )
        })?;
    let (ours, theirs) = users(&stream)?;
    ensure!(theirs == ours || ours == 0, "that run is another user's");
    let word = args.wish.to_possible_value().context("no such request")?;
    let mut answer = String::new();
    let asked = (stream.write_all(word.get_name().as_bytes()))
        .and_then(|()| stream.shutdown(Shutdown::Write))
        .and_then(|()| stream.read_to_string(&mut answer));
    match (asked, answer.split_at_checked(1)) {
        (Ok(_), Some((GRANTED, text))) => io::stdout().write_all(text.as_bytes())?,
        (Ok(_), Some((_, cause))) => bail!("{cause}"),
        _ => bail!("the run ended before it had answered"),
    }
    Ok(ExitCode::SUCCESS)
}
