//! The thread that compresses and writes. On one thread with the rest, the writer barely keeps up
//! with eight threads that do nothing but launch.

use std::io;
use std::sync::mpsc::{self, Receiver, SyncSender};

use viewer_export::{Deflate, Piece, Sink};

use crate::output::Output;
use crate::{clock, status};

/// When this many chunks wait, the writer does too, and the queues before it take the strain.
const BACKLOG: usize = 8;

enum Job {
    Put(Piece),
    Reply(SyncSender<u64>),
}

#[derive(Clone)]
pub struct Disk(SyncSender<Job>);

fn stopped<E>(_: E) -> io::Error {
    io::Error::other("the file can no longer be written")
}

impl Disk {
    /// Also returns the thread's body, which reports its own failure.
    pub fn new(output: Output) -> (Self, impl FnOnce() + Send) {
        let (jobs, inbox) = mpsc::sync_channel(BACKLOG);
        let path = output.path.clone();
        let body = move || {
            if let Some(Err(error)) = status::catch(|| serve(output, &inbox)) {
                status::fail(&format!("cannot write {path:?}: {error}; the trace ends here"));
            }
        };
        (Self(jobs), body)
    }

    /// Waits until all that was put is in the file, and returns the thread's CPU time.
    pub fn sync(&self) -> io::Result<u64> {
        let (reply, replied) = mpsc::sync_channel(1);
        self.0.send(Job::Reply(reply)).map_err(stopped)?;
        replied.recv().map_err(stopped)
    }
}

fn serve(output: Output, inbox: &Receiver<Job>) -> io::Result<()> {
    let mut file = Deflate::new(output);
    inbox.iter().try_for_each(|job| match job {
        Job::Put(piece) => file.put(piece),
        Job::Reply(reply) => reply.send(clock::thread_cpu_ns()).map_err(stopped),
    })
}

impl Sink for Disk {
    fn put(&mut self, piece: Piece) -> io::Result<()> {
        self.0.send(Job::Put(piece)).map_err(stopped)
    }
}
