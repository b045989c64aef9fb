//! What a thread was doing when it was sampled, each such thing kept once.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tracer_events::{CallStack, Frame, Name, StackId, ThreadId, ThreadState};

use crate::host::{Blame, Loader, Waiting};

/// Further ones count as not sampled.
const MOST: usize = 1 << 16;

/// Another thread that was in the user's code while this one waited there.
#[derive(Clone)]
pub struct Helper {
    pub thread: ThreadId,
    pub place: Name,
    pub state: ThreadState,
}

#[derive(Clone)]
pub struct Activity {
    pub place: Name,
    pub is_users: bool,
    /// It is inside a framework, which is about to launch or to run a backward pass.
    pub is_launching: bool,
    pub state: ThreadState,
    pub loader: Option<Loader>,
    /// In a window, only a producer.
    pub helper: Option<Helper>,
    /// In a window: it runs a function of the user's that makes no CUDA call, and so stays beside a graph.
    pub is_side_work: bool,
    /// The thread's own, and those of whom it worked for and of the worker or helper that it waited for.
    pub stacks: Vec<CallStack>,
}

impl Activity {
    pub fn waiting(&self) -> Waiting {
        Waiting::of(self.helper.as_ref().map_or(self.state, |helper| helper.state), self.loader)
    }

    pub fn is_in_mpi(&self) -> bool {
        let mut libraries = self.stacks[0].frames.iter().filter_map(|frame| frame.library.as_ref());
        libraries.any(|library| library.starts_with("libmpi"))
    }

    /// It waits for another thread or process.
    pub fn is_blocked(&self) -> bool {
        matches!(self.state, ThreadState::WaitingForLock | ThreadState::Waiting)
    }

    /// It makes a batch, or waits for one.
    pub fn gets_input(&self) -> bool {
        self.loader.is_some() || self.helper.is_some()
    }

    /// A batch is not ready yet. Taking one that is ready is work.
    pub fn waits_for_workers(&self) -> bool {
        self.helper.is_some()
            || self.loader == Some(Loader::Waits)
                && (self.is_blocked() || self.state == ThreadState::WaitingForIo)
    }
}

fn is_frameworks(frame: &Arc<Frame>) -> bool {
    let signs =
        ["/torch/", "libtorch", "libcud", "libcublas", "/jax/", "libjax", "xla_cuda", "/cupy/"];
    frame.file.iter().chain(&frame.library).any(|path| signs.iter().any(|sign| path.contains(sign)))
}

/// The state, the stacks and the helper.
type Key = (ThreadState, [Option<StackId>; 3], Option<(ThreadId, ThreadState)>);

#[derive(Default)]
pub struct Activities {
    ids: FxHashMap<Key, usize>,
    pub all: Vec<Activity>,
}

impl Activities {
    /// `launches` says whether a thread gives the GPU work.
    pub fn id(&mut self, blame: &Blame, launches: impl Fn(ThreadId) -> bool) -> Option<usize> {
        let (doer, worker) = (blame.doer, blame.awaited.filter(|awaited| awaited.sample.is_worker));
        // Inside a framework, a thread waits for the GPU or for the framework's own threads.
        let helper = blame.awaited.filter(|awaited| {
            doer.is_blocked()
                && doer.site.is_users
                && !launches(awaited.sample.thread)
                && !doer.sample.stack.frames.iter().any(is_frameworks)
        });
        let threads = [Some(doer), blame.caller, worker.or(helper)];
        let key = (
            doer.sample.state,
            threads.map(|seen| Some(seen?.sample.stack.id)),
            helper.map(|seen| (seen.sample.thread, seen.sample.state)),
        );
        if let Some(id) = self.ids.get(&key) {
            return Some(*id);
        }
        if self.all.len() >= MOST {
            return None;
        }
        let speaker = &blame.speaker().site;
        self.all.push(Activity {
            place: speaker.place.clone(),
            is_users: speaker.is_users,
            is_launching: blame.caller.is_some()
                || doer.site.is_in_backward
                || doer.sample.stack.frames.first().is_some_and(is_frameworks),
            state: doer.sample.state,
            loader: doer.site.loader,
            helper: helper.map(|seen| Helper {
                thread: seen.sample.thread,
                place: seen.site.place.clone(),
                state: seen.sample.state,
            }),
            is_side_work: false,
            stacks: threads.iter().flatten().map(|seen| seen.sample.stack.clone()).collect(),
        });
        Some(*self.ids.entry(key).or_insert(self.all.len() - 1))
    }
}
