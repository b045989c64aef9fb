//! Splits a walk over a journal among threads.

use std::ops::Range;
use std::thread::{self, ScopedJoinHandle};

/// One of some equal pieces.
#[derive(Clone, Copy)]
pub struct Piece {
    number: u64,
    count: u64,
}

impl Piece {
    /// Its indexes among so many.
    pub fn of(self, length: u64) -> Range<u64> {
        length * self.number / self.count..length * (self.number + 1) / self.count
    }
}

/// A panic goes on in the thread that waits.
pub fn join<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Walks one piece on this thread and one on each of so many others, and merges them in their order.
pub fn walk<T: Send>(
    threads: usize,
    each: impl Fn(Piece) -> T + Sync,
    merge: impl Fn(T, T) -> T,
) -> T {
    let (count, each) = (threads as u64 + 1, &each);
    thread::scope(|scope| {
        let start = |number| scope.spawn(move || each(Piece { number, count }));
        let others = Vec::from_iter((1..count).map(start));
        let first = each(Piece { number: 0, count });
        others.into_iter().map(join).fold(first, merge)
    })
}

/// Runs the second on another thread, if there are any `threads` beside this one.
pub fn both<A, B: Send>(
    threads: usize,
    first: impl FnOnce() -> A,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    if threads == 0 {
        return (first(), second());
    }
    thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), join(second))
    })
}
