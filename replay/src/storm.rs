//! Many copies of a recorded launch: more, and faster, than a recording could hold.

use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use cupti_sys::*;
use tracer_recording::{Action, Recording};

use crate::memory::{self, restore};
use crate::stand_in::cupti;
use crate::{clock, player};

/// A quarter of a launch, on the recorded clock and on the real one.
const STEP_NS: u64 = 250;
/// Above every id in a recording.
const FIRST_CORRELATION: u32 = 1 << 20;

pub fn launch(recording: &Recording, count: u32) {
    let actions = || recording.steps.iter().map(|step| &step.action);
    let records = actions().flat_map(|action| match action {
        Action::BufferCompleted(_, records) => &records[..],
        _ => &[],
    });
    let kernel = records
        .into_iter()
        .find(|record| memory::kind(record) == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    let kernel = restore(kernel.expect("the recording has a kernel"));
    let call = actions().find_map(|action| match action {
        Action::Api(api) if api.symbol.is_some() => Some(api),
        _ => None,
    });
    let call = call.expect("the recording has a launch");
    let (Some(request), Some(complete)) = ({
        let cupti = cupti();
        (cupti.request, cupti.complete)
    }) else {
        return;
    };

    let mut correlations = FIRST_CORRELATION..FIRST_CORRELATION + count;
    let began = Instant::now();
    while !correlations.is_empty() {
        let due = Duration::from_nanos(4 * STEP_NS) * (correlations.start - FIRST_CORRELATION);
        std::thread::sleep(due.saturating_sub(began.elapsed()));
        let (mut buffer, mut size, mut used) = (null_mut(), 0, 0);
        // SAFETY: the outputs are valid for writing.
        unsafe { request(&mut buffer, &mut size, &mut 0) };
        for correlation in correlations.by_ref().take(size / size_of_val(kernel)) {
            for site in [CUPTI_API_ENTER, CUPTI_API_EXIT] {
                clock::advance_by(STEP_NS);
                let data = CUpti_CallbackData {
                    callbackSite: site,
                    functionName: null(),
                    functionParams: null(),
                    functionReturnValue: null_mut(),
                    symbolName: null(),
                    context: call.context as CUcontext,
                    contextUid: call.context_id,
                    correlationData: null_mut(),
                    correlationId: correlation,
                };
                player::call_back(call.domain, call.id, &data, call.answers);
            }
            // SAFETY: the record fits into what is left of the buffer, which is aligned to 8.
            unsafe {
                let record = buffer.add(used).cast::<CUpti_ActivityKernel8>();
                record.cast::<u64>().copy_from(kernel.as_ptr(), kernel.len());
                (*record).correlationId = correlation;
                ((*record).start, (*record).end) =
                    (clock::advance_by(STEP_NS), clock::advance_by(STEP_NS));
            }
            cupti().record_sizes.insert(buffer.addr() + used, size_of_val(kernel));
            used += size_of_val(kernel);
        }
        // SAFETY: it is the tool's buffer, with `used` bytes of records.
        unsafe { complete(null_mut(), 0, buffer, size, used) };
    }
}
