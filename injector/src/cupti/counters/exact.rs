//! Exact counters. The range profiler runs a kernel alone, once for each pass, inside its launch,
//! and restores the memory that it wrote in between.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cupti_sys::*;
use tracer_events::{DeviceId, Span};

use super::Mode;
use super::library::{Image, Library, call};
use super::plan::Plan;
use crate::cupti::Client;
use crate::host::{Counts, Effect, ThreadState};
use crate::status::lock;
use crate::timeline::demangle;
use crate::{clock, probes, session};

/// For other threads' launches to return. Past it, the kernel is not counted.
const PATIENCE_WITH_OTHERS: Duration = Duration::from_secs(5);
/// For a kernel that is being counted. Past it, the launch goes ahead and spoils that.
const PATIENCE_WITH_COUNTING: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Exact {
    state: Mutex<State>,
    changed: Condvar,
    /// Held by the thread that counts.
    plans: Mutex<Plans>,
}

/// The profiler would count any launch in the context, so launches take turns.
#[derive(Default)]
struct State {
    /// How many more launches of each kernel to count, by its mangled name.
    wanted: BTreeMap<&'static str, u32>,
    launching: u32,
    is_counting: bool,
    has_counted: bool,
    has_failed: bool,
}

#[derive(Default)]
struct Plans(BTreeMap<DeviceId, (&'static Library, Plan<'static>)>);

// SAFETY: CUPTI's host objects belong to no thread, and a mutex guards these.
unsafe impl Send for Plans {}

/// From just before a launch until it returns. Without a run, the launch is not counted.
pub struct Turn(Option<Box<Run>>);

struct Run {
    library: &'static Library,
    object: *mut CUpti_RangeProfiler_Object,
    data: Image,
    device: DeviceId,
    correlation: u32,
}

impl Drop for Run {
    fn drop(&mut self) {
        // SAFETY: the object is not used again.
        let _ = unsafe {
            call!(
                self.library,
                cuptiRangeProfilerDisable,
                CUpti_RangeProfiler_Disable_Params..=pRangeProfilerObject {
                    pRangeProfilerObject: self.object
                }
            )
        };
    }
}

fn launches_to_count(mangled: &str) -> u32 {
    let name = demangle(mangled).unwrap_or_else(|| mangled.into());
    // A collective that runs alone waits for its peers for ever.
    let has_peers = ["nccl", "nvshmem"].iter().any(|word| name.to_lowercase().contains(word));
    session::settings()
        .ok()
        .filter(|_| !has_peers)
        .map_or(0, |settings| settings.counters.exact_launches(&name))
}

impl Exact {
    fn wait<'a>(
        &self,
        state: MutexGuard<'a, State>,
        patience: Duration,
        blocks: fn(&mut State) -> bool,
    ) -> MutexGuard<'a, State> {
        self.changed
            .wait_timeout_while(state, patience, blocks)
            .unwrap_or_else(PoisonError::into_inner)
            .0
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    pub fn unused(&self) -> Option<String> {
        let state = lock(&self.state);
        let which = session::settings()
            .ok()?
            .counters
            .kernels()
            .map(|given| format!(" with {given:?} in its name"));
        (!state.has_counted && !state.has_failed).then(|| {
            format!(
                "no exact counters: no kernel{} was launched outside a graph while recording",
                which.unwrap_or_default()
            )
        })
    }

    /// Waits for its turn, and says whether to count.
    fn takes_turn(&self, kernel: Option<&'static str>) -> bool {
        let mut state =
            self.wait(lock(&self.state), PATIENCE_WITH_COUNTING, |state| state.is_counting);
        let can_count = !state.is_counting && !state.has_failed;
        if let Some(kernel) = kernel.filter(|_| can_count)
            && *state.wanted.entry(kernel).or_insert_with(|| launches_to_count(kernel)) > 0
        {
            state.is_counting = true;
            state = self.wait(state, PATIENCE_WITH_OTHERS, |state| state.launching > 0);
            if state.launching == 0 {
                state.wanted.entry(kernel).and_modify(|wanted| *wanted -= 1);
                return true;
            }
            state.is_counting = false;
            self.changed.notify_all();
        }
        state.launching += 1;
        false
    }

    fn give_up(&self, why: &str) {
        self.change(|state| state.has_failed = true);
        probes::go_without("exact counters", why);
    }

    /// # Safety
    /// `data` must be that of a driver call that is about to launch `kernel`, or else a graph.
    pub unsafe fn before_launch(
        &self,
        client: &'static Client,
        thread: &mut ThreadState,
        kernel: Option<&'static str>,
        data: &CUpti_CallbackData,
    ) -> Option<Turn> {
        // Waiting for the GPU would make a stream capture fail.
        let can_count = !data.context.is_null() && client.reasons().captures == 0;
        if !self.takes_turn(kernel.filter(|_| can_count)) {
            return Some(Turn(None));
        }
        let began = clock::now();
        // SAFETY: as the caller vouches.
        let run = unsafe { self.start(client, data) };
        thread.note(Effect::Overhead("Exact counters", Span::new(began, clock::now())));
        match run {
            Ok(run) => {
                thread.note(Effect::Counting(data.correlationId));
                Some(Turn(Some(Box::new(run))))
            }
            Err(why) => {
                self.give_up(&why);
                self.change(|state| state.is_counting = false);
                None
            }
        }
    }

    pub fn after_launch(&self, Turn(run): Turn, thread: &mut ThreadState, succeeded: bool) {
        let Some(mut run) = run else {
            return self.change(|state| state.launching -= 1);
        };
        let (began, correlation) = (clock::now(), run.correlation);
        let counts = self.finish(&mut run);
        drop(run);
        let counts = counts.inspect_err(|why| _ = succeeded.then(|| self.give_up(why))).ok();
        self.change(|state| {
            (state.is_counting, state.has_counted) = (false, state.has_counted || counts.is_some())
        });
        thread.note(Effect::Counted(correlation, counts.map(Box::new)));
        thread.note(Effect::Overhead("Exact counters", Span::new(began, clock::now())));
    }

    /// # Safety
    /// The context in `data` must be alive.
    unsafe fn start(
        &self,
        client: &'static Client,
        data: &CUpti_CallbackData,
    ) -> Result<Run, String> {
        // SAFETY: as the caller vouches.
        let (_, device) =
            unsafe { client.cupti.context_ids(data.context) }.ok_or("the context is unknown")?;
        let plans = &mut lock(&self.plans).0;
        let (library, plan) = match plans.entry(device) {
            Entry::Occupied(known) => known.into_mut(),
            // SAFETY: as the caller vouches.
            Entry::Vacant(place) => place.insert(unsafe { plan(client, device, data.context) }?),
        };
        let library = *library;
        // SAFETY: the object is alive until the run is dropped, and each array has its size.
        unsafe {
            let enabled = call!(
                library,
                cuptiRangeProfilerEnable,
                CUpti_RangeProfiler_Enable_Params..=pRangeProfilerObject { ctx: data.context }
            )?;
            let object = enabled.pRangeProfilerObject;
            let mut run = Run {
                library,
                object,
                data: Image::new(0),
                device,
                correlation: data.correlationId,
            };
            let size = call!(
                library,
                cuptiRangeProfilerGetCounterDataSize,
                CUpti_RangeProfiler_GetCounterDataSize_Params..=counterDataSize {
                    pRangeProfilerObject: object,
                    pMetricNames: plan.names.as_mut_ptr(),
                    numMetrics: plan.names.len(),
                    maxNumOfRanges: 1,
                    maxNumRangeTreeNodes: 1,
                }
            )?;
            run.data = Image::new(size.counterDataSize);
            call!(
                library,
                cuptiRangeProfilerCounterDataImageInitialize,
                CUpti_RangeProfiler_CounterDataImage_Initialize_Params..=pCounterData {
                    pRangeProfilerObject: object,
                    counterDataSize: run.data.bytes,
                    pCounterData: run.data.as_ptr(),
                }
            )?;
            call!(
                library,
                cuptiRangeProfilerSetConfig,
                CUpti_RangeProfiler_SetConfig_Params..=targetNestingLevel {
                    pRangeProfilerObject: object,
                    configSize: plan.config.bytes,
                    pConfig: plan.config.as_ptr(),
                    counterDataImageSize: run.data.bytes,
                    pCounterDataImage: run.data.as_ptr(),
                    range: CUPTI_AutoRange,
                    replayMode: CUPTI_KernelReplay,
                    maxRangesPerPass: 1,
                    numNestingLevels: 1,
                    minNestingLevel: 1,
                    targetNestingLevel: 1,
                }
            )?;
            call!(
                library,
                cuptiRangeProfilerStart,
                CUpti_RangeProfiler_Start_Params..=pRangeProfilerObject {
                    pRangeProfilerObject: object
                }
            )?;
            Ok(run)
        }
    }

    fn finish(&self, run: &mut Run) -> Result<Counts, String> {
        let (library, object) = (run.library, run.object);
        // SAFETY: as in `start`.
        let (ended, is_alone) = unsafe {
            call!(
                library,
                cuptiRangeProfilerStop,
                CUpti_RangeProfiler_Stop_Params..=isAllPassSubmitted {
                    pRangeProfilerObject: object
                }
            )?;
            let ended = clock::now();
            let decoded = call!(
                library,
                cuptiRangeProfilerDecodeData,
                CUpti_RangeProfiler_DecodeData_Params..=numOfRangeDropped {
                    pRangeProfilerObject: object
                }
            )?;
            let info = call!(
                library,
                cuptiRangeProfilerGetCounterDataInfo,
                CUpti_RangeProfiler_GetCounterDataInfo_Params..=numTotalRanges {
                    pCounterDataImage: run.data.as_ptr(),
                    counterDataImageSize: run.data.bytes,
                }
            )?;
            (ended, (info.numTotalRanges, decoded.numOfRangeDropped) == (1, 0))
        };
        let plans = &mut lock(&self.plans).0;
        let plan = plans.get_mut(&run.device).filter(|_| is_alone);
        let (_, plan) =
            plan.ok_or("CUPTI did not count the kernel alone; it may be older than the driver, so set TRACER_CUPTI, or sample")?;
        let mut values = plan.evaluate(&mut run.data, 0)?;
        let nanoseconds = values.pop().unwrap_or_default() as u64;
        let values = plan.columns.iter().map(|column| column.measure.clone()).zip(values);
        let values = values.filter(|(_, value)| value.is_finite()).collect();
        Ok(Counts { span: Span::new(ended.minus(nanoseconds), ended), values })
    }
}

/// # Safety
/// `context` must be alive, and on `device`.
unsafe fn plan(
    client: &'static Client,
    device: DeviceId,
    context: CUcontext,
) -> Result<(&'static Library, Plan<'static>), String> {
    if client.driver.has_mps(device) {
        return Err("MPS rules them out; run without it".into());
    }
    let library = &*Box::leak(Box::new(Library::load(&client.cupti)?));
    let chip = library.chip(device)?;
    // SAFETY: as the caller vouches, and the image has that size.
    let available = Image::asked_twice(|bytes, image| unsafe {
        let asked = call!(
            library,
            cuptiProfilerGetCounterAvailability,
            CUpti_Profiler_GetCounterAvailability_Params..=pCounterAvailabilityImage {
                ctx: context,
                counterAvailabilityImageSize: bytes,
                pCounterAvailabilityImage: image,
            }
        );
        Ok(asked?.counterAvailabilityImageSize)
    })?;
    let metrics = session::settings()?.counters.metrics();
    Ok((library, Plan::new(library, Mode::Exact, &chip, Some(available), metrics)?))
}
