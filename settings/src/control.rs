//! How `tracer start` and `tracer stop` reach a running process: one byte each way, over a Unix
//! socket in the abstract namespace, which leaves no file behind. Both ends check the other's user.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::SocketAddr;

pub const START: u8 = b'1';
pub const STOP: u8 = b'0';
pub const DONE: u8 = b'y';
pub const FAILED: u8 = b'n';

pub fn address(pid: u32) -> io::Result<SocketAddr> {
    // Containers on the host's network share socket names, and repeat pids.
    let pids = std::fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino());
    SocketAddr::from_abstract_name(format!("tracer/{pids}/{pid}"))
}
