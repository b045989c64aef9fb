//! A graph of four nodes: a memset, two kernels on separate branches, and a copy.

use anyhow::Result;

use crate::cuda::{Context, Kernel, call, create, non_blocking_stream, sys};

const BYTES: usize = 4096;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 100)]
    replays: u32,
}

pub fn run(options: &Options) -> Result<()> {
    Context::with_primary(|_| {
        let delay = Kernel::load(tracer_kernels::DELAY)?;
        let (trunk, branch) = (non_blocking_stream()?, non_blocking_stream()?);
        let (fork, join) = (create!(cuEventCreate(_, 0))?, create!(cuEventCreate(_, 0))?);
        let device = create!(cuMemAlloc_v2(_, BYTES))?;
        let pinned = create!(cuMemAllocHost_v2(_, BYTES))?;

        call!(cuStreamBeginCapture_v2(
            trunk,
            sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL
        ))?;
        call!(cuMemsetD8Async(device, 1, BYTES, trunk))?;
        call!(cuEventRecord(fork, trunk))?;
        call!(cuStreamWaitEvent(branch, fork, 0))?;
        delay.launch(trunk, 1, 1, [50_000])?;
        delay.launch(branch, 2, 1, [30_000])?;
        call!(cuEventRecord(join, branch))?;
        call!(cuStreamWaitEvent(trunk, join, 0))?;
        call!(cuMemcpyDtoHAsync_v2(pinned, device, BYTES, trunk))?;
        let mut graph = std::ptr::null_mut();
        call!(cuStreamEndCapture(trunk, &mut graph))?;

        let exec = create!(cuGraphInstantiateWithFlags(_, graph, 0))?;
        for _ in 0..options.replays {
            call!(cuGraphLaunch(exec, trunk))?;
        }
        call!(cuStreamSynchronize(trunk))?;
        call!(cuGraphExecDestroy(exec))?;
        call!(cuGraphDestroy(graph))?;
        call!(cuMemFreeHost(pinned))?;
        call!(cuMemFree_v2(device))
    })
}
