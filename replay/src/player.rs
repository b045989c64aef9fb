//! Runs the steps of a recording one at a time, each on the thread that stands for its own.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{CStr, CString, c_void};
use std::mem::offset_of;
use std::os::unix::ffi::OsStringExt;
use std::ptr::{null, null_mut};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::thread::JoinHandle;

use anyhow::Result;
use cupti_sys::*;
use tracer_recording::{Action, Answers, Api, Blob, Recording, Resource, Step};

use crate::faults::Faults;
use crate::memory::{self, gpu_fields, restore};
use crate::stand_in::{ANSWERS, cupti};
use crate::{clock, nvtx, storm};

#[derive(Default)]
struct Progress {
    /// The id of the thread that stands for each recorded one.
    threads: HashMap<u32, u32>,
    /// The address and size of the tool's buffer for each recorded one.
    buffers: HashMap<u64, (usize, usize)>,
    /// Calls made while kernels were enabled: only their work is reported.
    traced_calls: HashSet<u32>,
    after_exit: &'static [Step],
}

fn progress() -> MutexGuard<'static, Progress> {
    static PROGRESS: LazyLock<Mutex<Progress>> = LazyLock::new(Mutex::default);
    PROGRESS.lock().unwrap()
}

/// A thread that has taken no step yet becomes 1, which is never this process's.
pub fn thread_now(recorded: u32) -> u32 {
    progress().threads.get(&recorded).copied().unwrap_or(1)
}

/// The function `name` of the library that `variable` names, or null.
pub fn injected(variable: &str, name: &CStr) -> *mut c_void {
    let Some(path) = std::env::var_os(variable) else { return null_mut() };
    let path = CString::new(path.into_vec()).unwrap();
    // SAFETY: both arguments are C strings.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) }
    }
}

/// Calls a C function of the tool with up to three integer arguments, unless it is null.
pub fn call(function: *mut c_void, [a, b, c]: [u64; 3]) -> u64 {
    // SAFETY: on x86-64 and AArch64 a function ignores the argument registers that it lacks.
    let function: Option<extern "C" fn(u64, u64, u64) -> u64> =
        unsafe { std::mem::transmute(function) };
    function.map_or(0, |function| function(a, b, c))
}

fn call_tracer(name: &CStr) {
    call(injected("CUDA_INJECTION64_PATH", name), [0; 3]);
}

struct Worker {
    steps: Sender<&'static Step>,
    done: Receiver<()>,
    thread: JoinHandle<()>,
}

impl Worker {
    fn spawn(faults: &'static Faults) -> Self {
        let ((steps, inbox), (report, done)) = (mpsc::channel(), mpsc::channel());
        let work = move || {
            for step in inbox {
                perform(step, faults);
                report.send(()).unwrap();
            }
        };
        Self { steps, done, thread: std::thread::spawn(work) }
    }
}

pub fn play(recording: &'static Recording, faults: &'static Faults) -> Result<()> {
    let names = recording
        .callback_names
        .iter()
        .map(|(domain, id, name)| Ok(((*domain, *id), CString::new(&**name)?)));
    *cupti() = crate::stand_in::Cupti {
        version: recording.cupti_version,
        driver_version: recording.driver_version,
        busy: faults.busy,
        dropped: faults.drop_kernels,
        names: names.collect::<Result<_>>()?,
        ..Default::default()
    };
    let exit = recording.steps.iter().position(|step| matches!(step.action, Action::Exit));
    let (steps, after_exit) = recording.steps.split_at(exit.unwrap_or(recording.steps.len()));
    progress().after_exit = after_exit;

    let last_steps: HashMap<_, _> =
        steps.iter().enumerate().map(|(index, step)| (step.thread, index)).collect();
    let mut workers = BTreeMap::new();
    for (index, step) in steps.iter().enumerate() {
        if step.thread == recording.main_thread {
            perform(step, faults);
            continue;
        }
        let worker = workers.remove(&step.thread).unwrap_or_else(|| Worker::spawn(faults));
        worker.steps.send(step)?;
        worker.done.recv()?;
        if index < last_steps[&step.thread] {
            workers.insert(step.thread, worker);
        } else {
            drop(worker.steps);
            worker.thread.join().unwrap();
        }
    }
    after_exit.first().inspect(|exit| clock::advance_to(exit.at));
    if faults.extra_launches > 0 {
        storm::launch(recording, faults.extra_launches);
    }
    Ok(())
}

/// The buffers that CUPTI still held when the program exited.
pub fn deliver_the_rest() {
    let steps = std::mem::take(&mut progress().after_exit);
    // After a storm the clock would stand still, and the tool would take an earlier flush for this one.
    clock::advance_by(1);
    for step in steps {
        clock::advance_to(step.at);
        move_buffer(&step.action);
    }
}

fn perform(step: &Step, faults: &Faults) {
    clock::advance_to(step.at);
    // SAFETY: `gettid` has no arguments. glibc has no wrapper for it before 2.30.
    progress().threads.insert(step.thread, unsafe { libc::syscall(libc::SYS_gettid) } as u32);
    match &step.action {
        Action::ThreadName(name) => {
            let name = CString::new(&**name).unwrap();
            // SAFETY: the name is a C string.
            unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
        }
        Action::Attach => call_tracer(c"InitializeInjection"),
        Action::Api(api) => call_back_api(api, faults),
        Action::Resource(resource) => call_back_resource(resource),
        Action::Nvtx(call) => {
            let name = nvtx::pushed_name(call);
            let is_among = |names: &[String]| names.iter().any(|wanted| Some(&**wanted) == name);
            if is_among(&faults.start_at) {
                call_tracer(c"tracer_start");
            } else if is_among(&faults.stop_at) {
                call_tracer(c"tracer_stop");
            } else if is_among(faults.step_clock_at.as_slice()) {
                call_tracer(c"tracer_flush");
                clock::step(1_000_000_000);
            }
            nvtx::call(call);
        }
        buffer => {
            move_buffer(buffer);
            if faults.flush_often {
                call_tracer(c"tracer_flush");
            }
        }
    }
}

pub fn call_back<T>(domain: u32, id: u32, data: &T, answers: Answers) {
    let subscriber = {
        let cupti = cupti();
        cupti.subscriber.filter(|_| cupti.callbacks.contains(&(domain, id)))
    };
    if let Some((Some(callback), argument)) = subscriber {
        ANSWERS.set(answers);
        // SAFETY: `data` is the struct of this domain, and all that it points to is alive.
        unsafe { callback(argument as *mut c_void, domain, id, std::ptr::from_ref(data).cast()) };
    }
}

fn call_back_api(api: &Api, faults: &Faults) {
    if cupti().kinds.contains(&CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        progress().traced_calls.insert(api.correlation);
    }
    let name = cupti().names[&(api.domain, api.id)].clone();
    let symbol = api.symbol.as_deref().map(|symbol| CString::new(symbol).unwrap());
    let mut status = api.status;
    let data = CUpti_CallbackData {
        callbackSite: api.site,
        functionName: name.as_ptr(),
        functionParams: api.arguments.as_ref().map_or(null(), |blob| restore(blob).as_ptr().cast()),
        functionReturnValue: status
            .as_mut()
            .map_or(null_mut(), |status| std::ptr::from_mut(status).cast()),
        symbolName: symbol.as_deref().map_or(null(), CStr::as_ptr),
        context: api.context as CUcontext,
        contextUid: api.context_id,
        correlationData: &mut 0,
        correlationId: api.correlation,
    };
    call_back(api.domain, api.id, &data, api.answers);
    if faults.kill_in.as_deref() == name.to_string_lossy().split('_').next() {
        call_tracer(c"tracer_flush");
        // SAFETY: `raise` has no precondition.
        unsafe { libc::raise(libc::SIGKILL) };
    }
}

fn call_back_resource(resource: &Resource) {
    let mut module = resource.module_bytes.map(|size| CUpti_ModuleResourceData {
        moduleId: 0,
        cubinSize: size,
        pCubin: null(),
    });
    let data = CUpti_ResourceData {
        context: resource.context as CUcontext,
        resourceHandle: CUpti_ResourceData__bindgen_ty_1 { stream: resource.stream as CUstream },
        resourceDescriptor: module
            .as_mut()
            .map_or(null_mut(), |module| std::ptr::from_mut(module).cast()),
    };
    call_back(CUPTI_CB_DOMAIN_RESOURCE, resource.id, &data, resource.answers);
}

fn move_buffer(action: &Action) {
    let (request, complete) = {
        let cupti = cupti();
        (cupti.request, cupti.complete)
    };
    match (action, request.zip(complete)) {
        (Action::BufferRequested(id), Some((request, _))) => {
            let (mut buffer, mut size) = (null_mut(), 0);
            // SAFETY: the outputs are valid for writing.
            unsafe { request(&mut buffer, &mut size, &mut 0) };
            progress().buffers.insert(*id, (buffer as usize, size));
        }
        (Action::BufferCompleted(id, records), Some((_, complete))) => {
            let (buffer, size) =
                progress().buffers.remove(id).expect("a buffer is requested first");
            let mut used = 0;
            for record in records.iter().filter_map(as_reported) {
                let words = restore(&record);
                assert!(used + size_of_val(words) <= size, "the tool's buffer is too small");
                // SAFETY: the tool lent `size` bytes, aligned to 8.
                unsafe { ((buffer + used) as *mut u64).copy_from(words.as_ptr(), words.len()) };
                cupti().record_sizes.insert(buffer + used, size_of_val(words));
                used += size_of_val(words);
            }
            // SAFETY: it is the tool's buffer, with `used` bytes of records.
            unsafe { complete(null_mut(), 0, buffer as *mut u8, size, used) };
        }
        _ => {}
    }
}

/// `record` with this run's thread ids, if the tool asked for it.
fn as_reported(record: &Blob) -> Option<Blob> {
    let kind = memory::kind(record);
    let wanted = match gpu_fields(record) {
        Some(fields) => {
            progress().traced_calls.contains(&(memory::read(record, fields.correlation, 4) as u32))
        }
        None => cupti().kinds.contains(&kind),
    };
    let mut record = wanted.then(|| record.clone())?;
    let thread = match kind {
        CUPTI_ACTIVITY_KIND_OVERHEAD => offset_of!(CUpti_ActivityOverhead, objectId.pt.threadId),
        CUPTI_ACTIVITY_KIND_JIT => offset_of!(CUpti_ActivityJit2, threadId),
        _ => return Some(record),
    };
    let now = thread_now(memory::read(&record, thread, 4) as u32);
    memory::write(&mut record, thread, 4, now.into());
    Some(record)
}
