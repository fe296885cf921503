//! Hand-offs that may lead to another process: pipes, sockets, and locks in shared memory.
//!
//! They are written only once the process shares something on the GPU.

use super::originals::{self, hooks};
use super::table::Key;
use super::thread::{Thread, even_in_handler, outside_calls};
use super::{signals, sites};
use crate::{clock, guard};
use libc::pid_t;
use rustc_hash::FxHashMap;
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use streamscope_format::Primitive;

const MOST_PLACES: usize = 10_000;
/// No one receives from it.
const ANYONE: u64 = 0;
/// The two ends of a socket have nothing in common, so all sockets are one channel.
const SOCKETS: u64 = 1;

pub static IS_SHARING: AtomicBool = AtomicBool::new(false);
/// The channel of each lock in shared memory, by its address.
static PLACES: LazyLock<Mutex<FxHashMap<Key, Option<u64>>>> = LazyLock::new(Mutex::default);

fn channel_of(identity: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    identity.hash(&mut hasher);
    hasher.finish()
}

/// The file and offset that a line of `/proc/self/maps` has at `address`.
fn place_in(line: &str, address: Key) -> Option<(&str, &str, u64)> {
    let number = |text| u64::from_str_radix(text, 16).ok();
    let mut fields = line.split_ascii_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    let range = Some(number(start)?..number(end)?).filter(|range| range.contains(&address))?;
    let offset = number(fields.nth(1)?)? + (address - range.start);
    Some((fields.next()?, fields.next()?, offset))
}

fn channel_at(address: Key) -> Option<u64> {
    if !IS_SHARING.load(Relaxed) || signals::may_be_in_handler() {
        return None;
    }
    let mut places = guard::lock(&PLACES);
    if places.len() > MOST_PLACES {
        places.clear();
    }
    *places.entry(address).or_insert_with(|| {
        let maps = guard::uncancellable(|| std::fs::read("/proc/self/maps")).ok()?;
        let maps = String::from_utf8_lossy(&maps);
        Some(channel_of(
            maps.lines().find_map(|line| place_in(line, address))?,
        ))
    })
}

pub fn forget(address: Key) {
    guard::lock(&PLACES).remove(&address);
}

pub fn send_through(thread: &mut Thread, lock: Key, by: Primitive) {
    if let Some(channel) = channel_at(lock) {
        thread.send(channel, || sites::of(by));
    }
}

pub fn receive_through(thread: &mut Thread, lock: Key, by: Primitive) {
    if let Some(channel) = channel_at(lock) {
        thread.receive(channel, by, sites::stack);
    }
}

/// The thread gives a signal that another may take without any call.
pub fn signal_anyone(thread: &mut Thread) {
    if thread.uses_cuda() {
        let site = || (!signals::may_be_in_handler()).then_some((Primitive::Futex, 0));
        thread.send(ANYONE, site);
    }
}

/// Files and terminals are no channels.
fn channel_behind(descriptor: c_int) -> Option<(u64, Primitive)> {
    // SAFETY: the status is a local.
    let status = unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::fstat(descriptor, &mut status) == 0).then_some(status)?
    };
    match status.st_mode & libc::S_IFMT {
        libc::S_IFIFO => Some((channel_of((status.st_dev, status.st_ino)), Primitive::Pipe)),
        libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => None,
        // An `eventfd` has no links, and on some kernels no other mark.
        libc::S_IFREG if status.st_size > 0 => None,
        _ => Some((SOCKETS, Primitive::Socket)),
    }
}

fn sending<R>(descriptor: c_int, call: impl FnOnce() -> R) -> R {
    if ![libc::STDOUT_FILENO, libc::STDERR_FILENO].contains(&descriptor) {
        even_in_handler(|thread| {
            if thread.has_news()
                && let Some((channel, by)) = channel_behind(descriptor)
            {
                thread.release(channel, || sites::careful(by));
                if IS_SHARING.load(Relaxed) {
                    thread.send(channel, || sites::to_write(by));
                }
            }
        });
    }
    call()
}

fn received(descriptor: c_int, count: isize) -> isize {
    if count >= 0 {
        even_in_handler(|thread| match channel_behind(descriptor) {
            // The other end was closed, which is not seen.
            Some((_, Primitive::Pipe)) if count == 0 => thread.assume_all_until(clock::now_ns()),
            Some((channel, by)) if count > 0 => {
                thread.acquire(channel, sites::careful_stack);
                if IS_SHARING.load(Relaxed) {
                    thread.receive(channel, by, sites::careful_stack);
                }
            }
            _ => {}
        });
    }
    count
}

fn reaped(child: pid_t) -> pid_t {
    if child > 0 && IS_SHARING.load(Relaxed) && !signals::may_be_in_handler() {
        outside_calls(|thread| thread.assume_all_until(clock::now_ns()));
    }
    child
}

hooks! { DESCRIPTORS, original:
    fn write(descriptor: c_int, bytes: usize, count: usize) -> isize { sending(descriptor, original) }
    fn writev(descriptor: c_int, pieces: usize, count: c_int) -> isize { sending(descriptor, original) }
    fn send(descriptor: c_int, bytes: usize, count: usize, flags: c_int) -> isize { sending(descriptor, original) }
    fn sendto(descriptor: c_int, bytes: usize, count: usize, flags: c_int, to: usize, length: u32) -> isize { sending(descriptor, original) }
    fn sendmsg(descriptor: c_int, message: usize, flags: c_int) -> isize { sending(descriptor, original) }
    fn eventfd_write(descriptor: c_int, value: u64) -> c_int { sending(descriptor, original) }

    fn read(descriptor: c_int, bytes: usize, count: usize) -> isize { received(descriptor, original()) }
    fn __read_chk(descriptor: c_int, bytes: usize, count: usize, room: usize) -> isize { received(descriptor, original()) }
    fn readv(descriptor: c_int, pieces: usize, count: c_int) -> isize { received(descriptor, original()) }
    fn recv(descriptor: c_int, bytes: usize, count: usize, flags: c_int) -> isize { received(descriptor, original()) }
    fn __recv_chk(descriptor: c_int, bytes: usize, count: usize, room: usize, flags: c_int) -> isize { received(descriptor, original()) }
    fn recvfrom(descriptor: c_int, bytes: usize, count: usize, flags: c_int, from: usize, length: usize) -> isize { received(descriptor, original()) }
    fn recvmsg(descriptor: c_int, message: usize, flags: c_int) -> isize { received(descriptor, original()) }
    fn eventfd_read(descriptor: c_int, value: usize) -> c_int {
        let result = original();
        received(descriptor, if result == 0 { 1 } else { -1 });
        result
    }

    fn wait(status: usize) -> pid_t { reaped(original()) }
    fn waitpid(child: pid_t, status: usize, options: c_int) -> pid_t { reaped(original()) }
    fn wait4(child: pid_t, status: usize, options: c_int, usage: usize) -> pid_t { reaped(original()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_lock_is_known_by_its_file_and_offset() {
        let line = "7f00001000-7f00003000 rw-s 00002000 00:1a 77    /dev/shm/sem.x (deleted)";
        assert_eq!(place_in(line, 0x7f00001010), Some(("00:1a", "77", 0x2010)));
        assert_eq!(place_in(line, 0x7f00003000), None);
    }
}
