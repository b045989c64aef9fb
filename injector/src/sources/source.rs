//! What the session and a source ask of each other.

use cupti_sys::CUcontext;
use tracer_events::{DeviceId, ThreadId};
use tracer_settings::Settings;

use crate::nvidia::{Cupti, Driver};
use crate::os::worker::Worker;
use crate::record::names::Mangled;
use crate::record::{Nvtx, Thread};

/// Starts a source when CUDA starts, unless the settings leave it out. An error turns all tracing
/// off. A source that the trace can do without calls [`crate::record::go_without`] instead.
pub type Start = fn(&'static Setup) -> Result<Option<&'static dyn Source>, String>;

/// What every source is given.
pub struct Setup {
    pub settings: &'static Settings,
    pub cupti: Cupti,
    pub driver: Driver,
    pub listener: &'static dyn Listener,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    /// Deliver what has finished.
    Flush,
    /// The same, after a moment's wait for what is running. The program is about to be replaced,
    /// unless that fails, so nothing may be given up.
    FlushBeforeExec,
    /// Deliver everything, and record no more.
    Stop,
}

impl Request {
    pub const ALL: [Self; 3] = [Self::Flush, Self::FlushBeforeExec, Self::Stop];
}

/// It numbers requests as [`Request`] does.
pub type SourceThread = Worker<{ Request::ALL.len() }>;

/// A kernel or a graph that the driver is about to launch.
pub struct Launching<'a> {
    /// Alive, or null.
    pub context: CUcontext,
    pub correlation: u32,
    /// `None` for a graph.
    pub kernel: Option<Mangled>,
    /// Whether the GPU may be waited for now. That would make a stream capture fail.
    pub may_wait: &'a dyn Fn() -> bool,
}

/// Runs when the launch returns, with whether it succeeded.
pub type AfterLaunch = Box<dyn FnOnce(&mut Thread, bool)>;

/// What a library attaches to an NVTX range.
pub struct RawPayload<'a> {
    pub schema: u64,
    pub bytes: &'a [u8],
}

/// NCCL pushes or pops one of its NVTX ranges.
pub struct NcclRange<'a> {
    /// The range's name, unless it is popped.
    pub pushed: Option<&'a str>,
    pub payload: Option<RawPayload<'a>>,
}

/// What the driver does to a context, on the thread that waits for it.
pub struct ContextEvent<'a> {
    /// Alive, until the thread goes on from [`ContextChange::Ending`].
    pub context: CUcontext,
    pub change: ContextChange<'a>,
}

pub enum ContextChange<'a> {
    Created(DeviceId),
    Ending,
    /// With the module's cubin.
    ModuleLoaded(&'a [u8]),
    ModuleUnloading(&'a [u8]),
}

/// A source overrides what concerns it.
pub trait Source: Sync {
    /// A capture window opens or closes.
    fn set_recording(&self, _recording: bool) -> Result<(), String> {
        Ok(())
    }

    /// The first context on `device` was just created by `thread`, which waits for this.
    fn gpu_opened(&'static self, _device: DeviceId, _thread: &mut Thread) {}

    fn context_changed(&'static self, _: &ContextEvent, _thread: &mut Thread) {}

    /// Only with exact counters, since every launch pays for it.
    fn before_launch(&'static self, _: &Launching, _thread: &mut Thread) -> Option<AfterLaunch> {
        None
    }

    /// Only if collectives are recorded.
    fn nccl_range(&self, _: &NcclRange) {}

    /// Those that take the session's requests, started or not.
    fn threads(&self) -> &[SourceThread] {
        &[]
    }

    /// Records are coming fast, so it should deliver sooner than it would.
    fn hurry(&self) {}

    /// One of its threads did not answer [`Request::Stop`] in time. This takes no lock and no memory,
    /// since signal handlers end programs.
    fn gave_up(&self) {}

    /// `exit` has begun on this thread.
    fn exit_began(&self) {}

    /// The session holds the exit up (`true`), or lets it go on.
    fn exit_is_delayed(&self, _delayed: bool) {}

    /// The trace could not begin.
    fn abandon(&self) {}

    /// A line for the user when the trace ends.
    fn closing_remark(&self) -> Option<String> {
        None
    }
}

/// How a source tells the session what it saw.
pub trait Listener: Sync {
    /// For [`Source::gpu_opened`].
    fn gpu_opened(&self, device: DeviceId, thread: &mut Thread);

    /// For [`Source::context_changed`].
    fn context_changed(&self, event: &ContextEvent, thread: &mut Thread);

    /// For [`Source::before_launch`].
    fn before_launch(&self, launching: &Launching, thread: &mut Thread) -> Option<AfterLaunch>;

    /// For [`Source::nccl_range`].
    fn nccl_range(&self, range: &NcclRange);

    /// The program called `cudaProfilerStart` (`true`) or `cudaProfilerStop`.
    fn profiler_called(&self, starts: bool);

    /// Otherwise [`Self::around_range`] need not be called. It never changes.
    fn has_range_windows(&self) -> bool;

    /// Otherwise it need not be called for a range of this name.
    fn matches_range(&self, name: &str) -> bool;

    /// `record` records `nvtx`. A range can open a window before that, or close one after it.
    fn around_range(&self, thread: ThreadId, nvtx: Nvtx, record: &mut dyn FnMut(Nvtx));

    /// CUPTI has started after the session, whose exit handler must still run ahead of CUPTI's.
    fn cupti_started_late(&self);

    /// `source` must stop now, ahead of the session's own exit handler.
    fn stop_early(&self, source: &'static dyn Source);
}
