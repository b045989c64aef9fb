//! What stays in the file: the size limit, and what happens when the disk takes no more.
//!
//! To keep the newest part, a second file is begun when the first is half full. Both get the same
//! bytes from then on, and the second replaces the first at the limit. So nothing is ever copied,
//! and the trace is one valid file at every moment.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use tracer_events::Timestamp;
use tracer_settings::{Keep, Limit, MAX_SIZE};
use viewer_export::{Packed, Piece};

use super::Output;
use super::effort::Effort;
use crate::{clock, status};

/// The ending of a halted file is padded to this, so that updating it needs no more disk.
const SEAL_BYTES: u64 = 4096;
/// Left below the limit for the ending.
const RESERVE_BYTES: u64 = 32 << 10;

pub type AsideId = u64;

/// What the store tells the writer's thread.
#[derive(Default)]
pub struct Signals {
    pub wants_branch: AtomicBool,
    /// When and why the file stopped taking events.
    pub halt: OnceLock<(Timestamp, String)>,
}

/// A place between two packets.
#[derive(Clone, Copy, Default)]
struct Boundary {
    offset: u64,
    /// How many GPU operations come before it.
    operations: u64,
    at: Timestamp,
}

struct Part {
    output: Output,
    /// The file's end last, and enough before it to go back by [`SEAL_BYTES`].
    boundaries: VecDeque<Boundary>,
    /// The size of what it began with.
    snapshot_bytes: u64,
    /// Where to void each.
    asides: FxHashMap<AsideId, Vec<u64>>,
}

impl Part {
    fn new(output: Output) -> Self {
        Self {
            output,
            boundaries: VecDeque::new(),
            snapshot_bytes: 0,
            asides: FxHashMap::default(),
        }
    }

    fn end(&self) -> Boundary {
        self.boundaries.back().copied().unwrap_or_default()
    }

    fn append(
        &mut self,
        packed: &Packed,
        operations: u64,
        aside: Option<AsideId>,
    ) -> io::Result<()> {
        let end = self.end();
        self.output.write_at(end.offset, &packed.bytes)?;
        if let Some(id) = aside {
            self.asides.entry(id).or_default().push(end.offset + packed.void_at as u64);
        }
        let offset = end.offset + packed.bytes.len() as u64;
        self.boundaries.push_back(Boundary {
            offset,
            operations: end.operations + operations,
            at: clock::now(),
        });
        while self.boundaries.get(1).is_some_and(|next| next.offset + SEAL_BYTES <= offset) {
            self.boundaries.pop_front();
        }
        Ok(())
    }

    /// Last piece first, so that no reader sees a piece without those that it needs.
    fn void(&mut self, id: AsideId) -> io::Result<()> {
        let (offsets, end) = (self.asides.remove(&id).unwrap_or_default(), self.end().offset);
        offsets
            .into_iter()
            .rev()
            .filter(|&offset| offset < end)
            .try_for_each(|offset| self.output.write_at(offset, &Packed::VOID))
    }
}

pub struct Store {
    packer: Effort,
    limit: Limit,
    current: Part,
    next: Option<Part>,
    branch_is_asked_for: bool,
    /// All that were put, kept or not.
    operations: u64,
    signals: Arc<Signals>,
}

impl Store {
    pub fn new(output: Output, mut limit: Limit, signals: Arc<Signals>) -> Self {
        if output.is_device {
            limit.bytes = u64::MAX;
        }
        Self {
            packer: Effort::new(),
            limit,
            current: Part::new(output),
            next: None,
            branch_is_asked_for: false,
            operations: 0,
            signals,
        }
    }

    pub fn received(&self) -> u64 {
        self.operations
    }

    pub fn unwritten(&self) -> u64 {
        self.operations - self.current.end().operations
    }

    /// Runs `write` unless the file has halted, and halts it if that fails.
    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> io::Result<()>) {
        if self.signals.halt.get().is_none()
            && let Err(error) = write(self)
        {
            // Gives up the last packets, whose place on the disk the ending then takes.
            if self.current.end().offset > 2 * SEAL_BYTES {
                self.current.boundaries.truncate(1);
            }
            self.halt(format!("could not be written: {error}"), "");
        }
    }

    fn halt(&mut self, reason: String, remedy: &str) {
        self.drop_next();
        // These launches are not unreported, but beyond the file's end.
        for id in self.current.asides.keys().copied().collect::<Vec<_>>() {
            let _ = self.current.void(id);
        }
        let path = &self.current.output.path;
        status::say(&format!(
            "{path:?} {reason}; the trace ends here, and the program runs on{remedy}"
        ));
        self.signals.halt.get_or_init(|| (self.current.end().at, format!("the file {reason}")));
    }

    pub fn drop_next(&mut self) {
        self.next.take().map(|next| std::fs::remove_file(next.output.path));
    }

    /// Runs `write` on the second file. Without one, the first is kept as it is up to the limit.
    fn attempt_next(
        &mut self,
        write: impl FnOnce(&mut Part, &mut Part, &mut Effort) -> io::Result<()>,
    ) {
        if self
            .next
            .as_mut()
            .is_some_and(|next| write(next, &mut self.current, &mut self.packer).is_err())
        {
            self.drop_next();
            self.limit.keep = Keep::Oldest;
        }
    }

    pub fn put(&mut self, piece: Piece, aside: Option<AsideId>) {
        let operations = piece.operations;
        self.operations += operations;
        self.attempt(|store| {
            let packed = store.packer.pack(piece)?;
            if store.make_room(packed.bytes.len() as u64) {
                store.current.append(&packed, operations, aside)?;
                store.attempt_next(|next, _, _| next.append(&packed, operations, aside));
            }
            Ok(())
        });
    }

    /// Says whether `bytes` more may be written.
    fn make_room(&mut self, bytes: u64) -> bool {
        let (limit, size) = (self.limit.bytes, self.current.end().offset);
        let is_full = size + bytes + RESERVE_BYTES > limit;
        if is_full {
            self.attempt_next(|next, current, _| next.output.replace(&current.output));
        }
        if let Some(next) = self.next.take_if(|_| is_full) {
            if std::mem::replace(&mut self.current, next).snapshot_bytes == 0 {
                let path = &self.current.output.path;
                status::say(&format!(
                    "{path:?} reached its size limit, and keeps the newest part; raise {MAX_SIZE} for more"
                ));
            }
        } else if is_full && self.limit.keep == Keep::Oldest {
            self.halt("reached its size limit".into(), &format!("; raise {MAX_SIZE} for more"));
            return false;
        } else if self.limit.keep == Keep::Newest
            && self.next.is_none()
            // Or a snapshot of half the limit would be written again and again.
            && size >= (limit / 2).max(self.current.snapshot_bytes + limit / 4)
            && !std::mem::replace(&mut self.branch_is_asked_for, true)
        {
            self.signals.wants_branch.store(true, Relaxed);
        }
        true
    }

    pub fn branch(&mut self, snapshot: Vec<Piece>) {
        self.branch_is_asked_for = false;
        match self.signals.halt.get().is_none().then(|| self.current.output.create_next()) {
            Some(Ok(output)) => self.next = Some(Part::new(output)),
            _ => self.limit.keep = Keep::Oldest,
        }
        self.attempt_next(|next, _, packer| {
            snapshot
                .into_iter()
                .try_for_each(|piece| next.append(&packer.pack(piece)?, 0, None))?;
            next.snapshot_bytes = next.end().offset;
            Ok(())
        });
    }

    pub fn void(&mut self, id: AsideId) {
        self.attempt(|store| store.current.void(id));
        self.attempt_next(|next, _, _| next.void(id));
    }

    pub fn end(&mut self, id: AsideId, ending: Vec<Piece>) {
        self.attempt(|store| {
            ending
                .into_iter()
                .try_for_each(|piece| store.current.append(&store.packer.pack(piece)?, 0, Some(id)))
        });
    }

    /// Gives a halted file its ending, or a newer one. If that fails too, the file is cut short.
    pub fn seal(&mut self, ending: Vec<Piece>) -> io::Result<()> {
        let mut bytes = Vec::new();
        for piece in ending {
            bytes.extend(self.packer.pack(piece)?.bytes);
        }
        bytes.extend(Packed::padding((SEAL_BYTES as usize).saturating_sub(bytes.len()).max(256)));
        let offset = self.current.end().offset;
        self.current.output.truncate(offset + bytes.len() as u64)?;
        self.current
            .output
            .write_at(offset, &bytes)
            .or_else(|_| self.current.output.truncate(offset))
    }
}
