//! What each CUDA function means to us, derived from its name so that new variants are covered.

use cupti_sys::{
    CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API, DRIVER_ERRORS, RUNTIME_ERRORS,
};
use tracer_events::{ContextEnding, ContextKind};
use tracer_settings::{LaterPart, Part, Parts};

use super::graph_kernels::GraphChange;
use super::handles;
use super::launch_attributes::{self, ReadAttributes};
use super::params::Params;
use super::targets::{self, ReadTarget};
use crate::record::{CallInfo, Launch};

/// CUDA 13 has about 850 callback ids in the driver, and fewer in the runtime.
pub const IDS_PER_DOMAIN: u32 = 2048;

/// A call with one of these in its name only asks, or is made around every other call.
const CHATTY: [&str; 14] = [
    "Get",
    "Query",
    "Peek",
    "IsCapturing",
    "IsLoaded",
    "Attribute",
    "Occupancy",
    "ElapsedTime",
    "CanAccess",
    "TotalMem",
    "ComputeCapability",
    "ChannelDesc",
    "CaptureMode",
    "TensorMap",
];

const POOLED: [&str; 4] = ["llocAsync", "FromPoolAsync", "AddMemAllocNode", "GraphAddNode"];

const WITHOUT_STATUS: [&str; 5] = [
    "cudaGetErrorString",
    "cudaGetErrorName",
    "cudaCreateChannelDesc",
    "cudaGetLastError",
    "cudaPeekAtLastError",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    Begins,
    /// Into a graph that was captured before.
    BeginsAgain,
    Ends,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContextCall {
    Creates(ContextKind),
    Ends(ContextEnding),
}

pub struct Api {
    pub info: CallInfo,
    pub params: Option<Params>,
    pub target: Option<ReadTarget>,
    /// For a call that a stream capture can take.
    pub stream: Option<ReadTarget>,
    pub attributes: Option<ReadAttributes>,
    pub graph_change: Option<GraphChange>,
    /// It allocates from a pool, or makes a graph do so.
    pub uses_pool: bool,
    pub imports_pool: bool,
    /// `cudaProfilerStart` and `cudaProfilerStop`, with whether they start.
    pub profiler: Option<bool>,
    /// The driver's calls that begin or end a stream capture.
    pub capture: Option<Capture>,
    /// How many words of its arguments may be handles.
    pub handle_words: u8,
    /// Where among them is the GPU on which it creates a context.
    pub new_context_device: Option<u8>,
    /// Also when it succeeds.
    pub has_stack: bool,
    pub has_site: bool,
    /// Which word of its arguments is the kernel.
    pub kernel_word: Option<u8>,
    pub context_call: Option<ContextCall>,
    /// A null stream means the thread's own default stream.
    pub per_thread_stream: bool,
    /// Under stream capture it adds a node to a graph instead of acting.
    pub capturable: bool,
    /// Gets a slice even inside another call.
    pub shown_nested: bool,
    /// A few return a string or a struct, or the status of an earlier call.
    pub returns_status: bool,
    pub runtime: bool,
}

/// The driver's functions, then the runtime's. Those that we do not follow are `None`.
pub struct Apis(Vec<Option<Api>>);

/// `cuMemcpyHtoD_v2_ptds` and `cudaMemcpy_ptds_v7000` without their suffixes.
pub fn base_name(name: &str) -> &str {
    let name = name.trim_start_matches('_');
    name.split('_').next().unwrap_or(name)
}

fn launch(base: &str) -> Option<Launch> {
    let has = |word| base.contains(word);
    if base.ends_with("GraphLaunch") {
        Some(Launch::Graph)
    } else if has("Graph") || has("HostFunc") {
        None
    } else if has("Launch") && !has("MultiDevice") {
        Some(Launch::Kernel)
    } else {
        (has("Launch") || has("Memcpy") || has("Memset") || has("Decompress"))
            .then_some(Launch::Other)
    }
}

fn capture(base: &str) -> Option<Capture> {
    if base.starts_with("cuStreamBeginCapture") {
        Some(Capture::Begins)
    } else if base.starts_with("cuStreamBeginRecapture") {
        Some(Capture::BeginsAgain)
    } else {
        (base == "cuStreamEndCapture").then_some(Capture::Ends)
    }
}

fn context_call(base: &str) -> Option<ContextCall> {
    Some(match base {
        "cuCtxCreate" => ContextCall::Creates(ContextKind::Explicit),
        "cuDevicePrimaryCtxRetain" => ContextCall::Creates(ContextKind::Primary),
        "cuGreenCtxCreate" => ContextCall::Creates(ContextKind::Green),
        "cuCtxDestroy" | "cuCtxDetach" | "cuGreenCtxDestroy" => {
            ContextCall::Ends(ContextEnding::Destroyed)
        }
        "cuDevicePrimaryCtxRelease" => ContextCall::Ends(ContextEnding::Released),
        "cuDevicePrimaryCtxReset" => ContextCall::Ends(ContextEnding::Reset),
        _ => return None,
    })
}

impl Api {
    pub fn of_wrapper(full_name: &str, parts: Parts) -> Option<Self> {
        let mut api = Self::new(full_name, false, parts)?;
        api.info.is_wrapped = true;
        Some(api)
    }

    fn new(full_name: &str, runtime: bool, parts: Parts) -> Option<Self> {
        let base = base_name(full_name);
        let launch = launch(base);
        let internal = full_name.starts_with('_') && launch.is_none();
        let chatty =
            internal || (launch.is_none() && CHATTY.iter().any(|word| base.contains(word)));
        // A function ends with its context, and this is the only way to tell which that is.
        let chatty = chatty && base != "cuModuleGetFunction";
        if !base.starts_with("cu") || (chatty && !parts.has(Part::Queries)) {
            return None;
        }
        let unsuffixed = full_name.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        let context_call = context_call(base);
        let loads_code = base.starts_with("cuModuleLoad") || base.starts_with("cuLibraryLoad");
        let errors = if runtime { RUNTIME_ERRORS } else { DRIVER_ERRORS };
        let has_gpu = parts.has(Part::Gpu);
        let is_frequent = launch == Some(Launch::Kernel) || base.contains("Memset");
        let between_windows = parts.has_later(LaterPart::BetweenWindows) && !is_frequent;
        Some(Self {
            info: CallInfo {
                name: base.into(),
                launch,
                between_windows,
                is_wrapped: false,
                errors,
            },
            params: Params::of(unsuffixed, base).filter(|params| match params {
                Params::Memory(_) => parts.has(Part::Memory),
                Params::Launch(_) => has_gpu,
                Params::State(_) => true,
            }),
            target: targets::of(unsuffixed).filter(|_| has_gpu),
            stream: targets::of_capturable(unsuffixed),
            attributes: launch_attributes::of(unsuffixed),
            graph_change: GraphChange::of(unsuffixed).filter(|_| has_gpu),
            uses_pool: POOLED.iter().any(|word| base.contains(word)),
            imports_pool: base.starts_with("cuMemPoolImport"),
            profiler: base.contains("ProfilerSt").then(|| base.ends_with("Start")),
            capture: capture(base),
            handle_words: handles::words(unsuffixed) as u8,
            new_context_device: handles::device_of_new_context(full_name)
                .map(|offset| offset as u8),
            has_stack: parts.has(Part::LaunchStacks)
                && (launch.is_some() || base.ends_with("Synchronize")),
            has_site: parts.has_later(LaterPart::Lines)
                && (launch.is_some() || base.ends_with("Synchronize")),
            kernel_word: (launch == Some(Launch::Kernel)).then(|| base.contains("KernelEx").into()),
            context_call,
            per_thread_stream: unsuffixed != full_name,
            capturable: launch.is_some() || base.ends_with("Async"),
            shown_nested: parts.has(Part::Nested) || context_call.is_some() || loads_code,
            returns_status: !internal && !WITHOUT_STATUS.contains(&base),
            runtime,
        })
    }
}

const DOMAINS: [u32; 2] = [CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API];

fn all_ids() -> impl Iterator<Item = (u32, u32)> {
    DOMAINS.into_iter().flat_map(|domain| (0..IDS_PER_DOMAIN).map(move |id| (domain, id)))
}

impl Apis {
    pub fn new(name_of: impl Fn(u32, u32) -> Option<String>, parts: Parts) -> Self {
        let api = |(domain, id)| Api::new(&name_of(domain, id)?, domain == DOMAINS[1], parts);
        Self(all_ids().map(api).collect())
    }

    /// Each with its domain and id.
    pub fn followed(&self) -> impl Iterator<Item = (u32, u32, &Api)> {
        all_ids().zip(&self.0).filter_map(|((domain, id), api)| Some((domain, id, api.as_ref()?)))
    }

    #[inline]
    pub fn find(&self, domain: u32, id: u32) -> Option<&Api> {
        let index = if domain == DOMAINS[1] { IDS_PER_DOMAIN + id } else { id };
        self.0.get(index as usize)?.as_ref().filter(|_| id < IDS_PER_DOMAIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_default(name: &str) -> Option<Api> {
        Api::new(name, name.contains("cuda"), Parts::default())
    }

    #[test]
    fn every_variant_of_a_launch_is_one() {
        for (name, base, launch) in [
            ("cudaLaunchKernel_ptsz_v7000", "cudaLaunchKernel", Some(Launch::Kernel)),
            ("__cudaLaunchKernel_v13000", "cudaLaunchKernel", Some(Launch::Kernel)),
            ("cuLaunchKernelEx_ptsz", "cuLaunchKernelEx", Some(Launch::Kernel)),
            ("cuGraphLaunch_ptsz", "cuGraphLaunch", Some(Launch::Graph)),
            ("cuMemcpy3DBatchAsync_v2_ptsz", "cuMemcpy3DBatchAsync", Some(Launch::Other)),
            ("cuMemsetD8_v2_ptds", "cuMemsetD8", Some(Launch::Other)),
            ("cuMemcpyWithAttributesAsync", "cuMemcpyWithAttributesAsync", Some(Launch::Other)),
            ("cuMemBatchDecompressAsync_ptsz", "cuMemBatchDecompressAsync", Some(Launch::Other)),
            ("cuGraphAddMemcpyNode", "cuGraphAddMemcpyNode", None),
            ("cudaLaunchHostFunc_v10000", "cudaLaunchHostFunc", None),
        ] {
            let api = by_default(name).unwrap();
            assert_eq!((&*api.info.name, api.info.launch), (base, launch));
        }
    }

    #[test]
    fn queries_are_left_to_the_full_level() {
        for name in ["cudaGetDevice_v3020", "cuEventQuery", "__cudaPushCallConfiguration_v13000"] {
            assert!(by_default(name).is_none(), "{name}");
            assert!(Api::new(name, true, "full".parse().unwrap()).is_some(), "{name}");
        }
    }

    #[test]
    fn an_unknown_error_keeps_its_number() {
        let api = by_default("cuMemAlloc_v2").unwrap();
        assert_eq!(&*api.info.error_name(2), "CUDA_ERROR_OUT_OF_MEMORY");
        assert_eq!(&*api.info.error_name(123_456), "error 123456");
    }
}
