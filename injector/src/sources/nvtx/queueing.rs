//! Which NVTX calls become records. What is left out is said once, and leaves the trace complete.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use tracer_events::{Omitted, Timestamp};
use tracer_settings::{LaterPart, Part};

use super::message::NameHandle;
use crate::os::clock;
use crate::record::{
    self, Effect, Nvtx, OpenRanges, Record, ShortRanges, ShortText, Stamped, Thread, state,
    with_thread_and,
};
use crate::sources::source::{Listener, Setup, Source};

/// A program that pushes and never pops would take memory without end.
const MAX_DEPTH: u32 = 4096;
const _: () = assert!(2 * ShortRanges::MAX_DEPTH <= MAX_DEPTH);

struct NvtxSource {
    listener: OnceLock<&'static dyn Listener>,
    is_wanted: AtomicBool,
    follows_nccl: AtomicBool,
    /// The first start/end range that there was no room for.
    first_left_out: AtomicU64,
}

static NVTX: NvtxSource = NvtxSource {
    listener: OnceLock::new(),
    is_wanted: AtomicBool::new(true),
    follows_nccl: AtomicBool::new(false),
    first_left_out: AtomicU64::new(u64::MAX),
};

impl Source for NvtxSource {}

/// Ahead of the first NVTX call.
pub fn listen(listener: &'static dyn Listener) {
    NVTX.listener.get_or_init(|| listener);
}

pub fn start(setup: &'static Setup) -> Result<Option<&'static dyn Source>, String> {
    let is_wanted = setup.settings.record.has(Part::Nvtx) || setup.settings.window.range.is_some();
    NVTX.is_wanted.store(is_wanted, Relaxed);
    NVTX.follows_nccl.store(setup.settings.record.has_later(LaterPart::Collectives), Relaxed);
    Ok(is_wanted.then_some(&NVTX))
}

/// Runs `tell` if the domain is NCCL's, and its ranges are wanted for their payloads.
#[inline]
pub fn if_nccl(domain: NameHandle, tell: impl FnOnce(&dyn Listener)) {
    if NVTX.follows_nccl.load(Relaxed) && domain.is_some_and(|name| &**name == "NCCL") {
        state::guard(|| NVTX.listener.get().map(|listener| tell(*listener)));
    }
}

/// The ranges that a thread has pushed in one domain.
struct Pushed {
    domain: NameHandle,
    depth: u32,
    /// Those from this depth on were pushed in the pause that began then. No window has shown them.
    unseen: Option<(Timestamp, u32)>,
}

/// What each thread keeps.
struct Ranges {
    pushed: Vec<Pushed>,
    /// Set if a range can open a window.
    listener: Option<&'static dyn Listener>,
    /// The domain and depth of each push that the thread holds back.
    held_back: Vec<(NameHandle, u32)>,
    has_been_too_deep: bool,
    has_lacked_room: bool,
}

impl Default for Ranges {
    fn default() -> Self {
        let listener = NVTX.listener.get().copied().filter(|one| one.has_range_windows());
        let (pushed, held_back, has_been_too_deep, has_lacked_room) = Default::default();
        Self { pushed, listener, held_back, has_been_too_deep, has_lacked_room }
    }
}

pub struct RangeThread<'a> {
    thread: &'a mut Thread,
    ranges: &'a mut Ranges,
}

/// `None` if NVTX is not being followed.
#[inline(always)]
pub fn with_ranges<T>(body: impl FnOnce(&mut RangeThread) -> T) -> Option<T> {
    if !NVTX.is_wanted.load(Relaxed) {
        return None;
    }
    state::guard(|| {
        with_thread_and(|thread, ranges| {
            let mut thread = RangeThread { thread, ranges };
            thread.take_short_ranges();
            let result = body(&mut thread);
            thread.hand_back_short_ranges();
            result
        })
    })?
}

#[inline(never)]
pub fn matches_range(name: ShortText) -> bool {
    let matches =
        || NVTX.listener.get().is_some_and(|listener| listener.matches_range(name.as_str()));
    state::guard(matches) != Some(false)
}

impl RangeThread<'_> {
    #[inline]
    fn take_short_ranges(&mut self) {
        match std::mem::take(&mut self.thread.short_ranges) {
            ShortRanges::None => {}
            ShortRanges::Queued { depth } => self.pushed(None).depth = depth,
            ShortRanges::Hidden { pause, .. } => self.queue_hidden(pause),
        }
    }

    #[inline]
    fn hand_back_short_ranges(&mut self) {
        let (depth, may_open_window) = (self.pushed(None).depth, self.ranges.listener.is_some());
        if depth >= ShortRanges::MAX_DEPTH || !record::has_collector() {
            return;
        }
        if let Some(pause) = state::host_paused() {
            self.thread.presence.ranges.reset(depth);
            self.thread.short_ranges = ShortRanges::Hidden { pause, may_open_window };
        } else if !may_open_window {
            self.thread.short_ranges = ShortRanges::Queued { depth };
        }
    }

    /// The hidden ranges become ordinary ones. They began in `pause`.
    fn queue_hidden(&mut self, pause: Timestamp) {
        let open = self.thread.presence.ranges.read();
        self.thread.presence.ranges.reset(0);
        if state::host_paused() == Some(pause) {
            for name in open.names {
                let (depth, _) = self.descend(None);
                self.record(Some(pause), Record::Push(name, depth));
            }
        } else {
            // A window may have shown them as they were a moment earlier.
            let pushed = self.pushed(None);
            (pushed.depth, pushed.unseen) = (open.first_depth + open.names.len() as u32, None);
            let last = Effect::OpenRanges(OpenRanges { is_last: true, ..open });
            self.record(Some(pause), last.into());
        }
    }

    #[inline]
    fn pushed(&mut self, domain: NameHandle) -> &mut Pushed {
        let all = &mut self.ranges.pushed;
        let index = all.iter().position(|known| known.domain == domain).unwrap_or_else(|| {
            all.push(Pushed { domain, depth: 0, unseen: None });
            all.len() - 1
        });
        &mut all[index]
    }

    /// Returns the new range's depth, and the start of the pause that it is pushed in.
    #[inline(always)]
    pub fn descend(&mut self, domain: NameHandle) -> (u32, Option<Timestamp>) {
        let (pushed, paused) = (self.pushed(domain), state::host_paused());
        let level = pushed.depth;
        pushed.depth = level.saturating_add(1);
        let earlier = pushed.unseen.filter(|&(since, from)| Some(since) == paused && from < level);
        pushed.unseen = earlier.or(paused.map(|since| (since, level)));
        (level, paused)
    }

    /// Returns the depth of the range that ends, and the start of the pause that holds all of it.
    #[inline(always)]
    pub fn ascend(&mut self, domain: NameHandle) -> Option<(u32, Option<Timestamp>)> {
        let pushed = self.pushed(domain);
        pushed.depth = pushed.depth.checked_sub(1)?;
        let holds_it = |since: &Timestamp| {
            pushed.unseen.is_some_and(|(own, from)| own == *since && from <= pushed.depth)
        };
        Some((pushed.depth, state::host_paused().filter(holds_it)))
    }

    /// In a `pause`, the time is never shown.
    #[inline(always)]
    fn record(&mut self, pause: Option<Timestamp>, record: Record) {
        let at = match pause {
            Some(since) => since.max(self.thread.latest),
            None => self.thread.clock.now(),
        };
        self.thread.record(at, record);
    }

    pub fn queue(&mut self, nvtx: Nvtx) {
        self.queue_in(None, nvtx);
    }

    pub fn queue_in(&mut self, pause: Option<Timestamp>, nvtx: Nvtx) {
        match self.ranges.listener {
            Some(listener) => listener.around_range(self.thread.id, nvtx, &mut |nvtx| {
                // This range may just have ended the pause.
                self.admit(pause.filter(|_| !state::is_recording_host()), nvtx)
            }),
            None => self.admit(pause, nvtx),
        }
    }

    fn admit(&mut self, pause: Option<Timestamp>, nvtx: Nvtx) {
        if matches!(nvtx, Nvtx::Push(_, MAX_DEPTH..) | Nvtx::Pop(_, MAX_DEPTH..)) {
            self.too_deep();
        } else if record::is_waiting_for_room() {
            self.without_room(nvtx);
        } else {
            self.record(pause, nvtx.into());
        }
    }

    #[cold]
    fn too_deep(&mut self) {
        if !std::mem::replace(&mut self.ranges.has_been_too_deep, true) {
            let message = format!(
                "NVTX ranges more than {MAX_DEPTH} deep are not recorded: a thread pushes ranges \
                 that it does not pop"
            );
            self.thread.note(Effect::NotRecorded(Omitted::Ranges, message));
        }
    }

    /// Keeps only the pushed ranges that are still open when CUDA starts, which its work is inside.
    #[cold]
    fn without_room(&mut self, nvtx: Nvtx) {
        let (thread, ranges) = (&mut *self.thread, &mut *self.ranges);
        if !std::mem::replace(&mut ranges.has_lacked_room, true) {
            let message = "Some NVTX ranges and marks from before CUDA started are not recorded: \
                there were more than the tracer keeps until then";
            thread.note(Effect::NotRecorded(Omitted::Ranges, message.into()));
        }
        // Any other record has queued them.
        ranges.held_back.truncate(thread.held_back.len());
        match nvtx {
            Nvtx::Push(ref note, depth) => {
                ranges.held_back.push((note.domain, depth));
                let record = Record::from(nvtx);
                thread.held_back.push(Stamped { at: clock::now(), thread: thread.id, record });
            }
            Nvtx::Pop(domain, depth) => {
                match ranges.held_back.iter().rposition(|&held| held == (domain, depth)) {
                    Some(index) => {
                        ranges.held_back.remove(index);
                        thread.held_back.remove(index);
                    }
                    None => thread.record(clock::now(), nvtx.into()),
                }
            }
            Nvtx::Start(_, id) => _ = NVTX.first_left_out.fetch_min(id.0, Relaxed),
            Nvtx::End(id) if id.0 >= NVTX.first_left_out.load(Relaxed) => {}
            Nvtx::Mark(_) => {}
            Nvtx::End(_) | Nvtx::Name(..) => thread.record(clock::now(), nvtx.into()),
        }
    }
}
