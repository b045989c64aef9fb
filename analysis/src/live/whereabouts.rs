//! Where a thread is at the end of a trace, in a few words.

use tracer_events::ThreadId;

use crate::collectives;
use crate::process_analysis::ProcessResult;

/// Such as `in fetch (io.py:88), sleeping`. Without a thread, it is about the main one. `None` if
/// the thread is in no call of CUDA, NCCL or MPI, and was not sampled. Of a process that `is_gone`, it
/// says if the last sample is old.
pub fn whereabouts(
    process: &ProcessResult,
    thread: Option<ThreadId>,
    is_gone: bool,
) -> Option<String> {
    let (state, host) = (process.state(), process.host());
    let thread = thread.unwrap_or(ThreadId(state.process.pid));
    let seen = collectives::whereabouts(state, host, thread)?;
    Some(if is_gone { seen.text + &seen.age } else { seen.text })
}
