//! A 10 ms and a 6 ms kernel side by side, then a 1 ms kernel that waits for both.

use anyhow::Result;

use crate::cuda::{Context, Kernel, call, create, non_blocking_stream};

pub fn run() -> Result<()> {
    Context::with_primary(|_| {
        let delay = Kernel::load(tracer_kernels::DELAY)?;
        let (long, short) = (non_blocking_stream()?, non_blocking_stream()?);
        let (began, ended) = (create!(cuEventCreate(_, 0))?, create!(cuEventCreate(_, 0))?);

        // It keeps the stream busy, so that the events time the next kernel and not its launch.
        delay.launch(long, 1, 1, [2_000_000])?;
        call!(cuEventRecord(began, long))?;
        delay.launch(long, 1, 1, [10_000_000])?;
        call!(cuEventRecord(ended, long))?;
        delay.launch(short, 1, 1, [6_000_000])?;
        call!(cuStreamWaitEvent(short, ended, 0))?;
        delay.launch(short, 1, 1, [1_000_000])?;
        call!(cuStreamSynchronize(short))?;

        let milliseconds: f32 = create!(cuEventElapsedTime(_, began, ended))?;
        println!("event_ns={:.0}", milliseconds * 1e6);
        Ok(())
    })
}
