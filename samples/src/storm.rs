//! The worst case for a tracer: kernels that do nothing, each thread on its own stream.

use std::sync::Barrier;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Result, anyhow};

use crate::cuda::{Context, Kernel, call, non_blocking_stream};

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 1)]
    threads: u32,
    /// Timed launches on each thread
    #[arg(long, default_value_t = 100_000)]
    launches: u32,
    /// Untimed launches on each thread before those
    #[arg(long, default_value_t = 1000)]
    warm_up: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let Options { threads, launches, warm_up } = *options;
    Context::with_primary(|context| {
        let empty = Kernel::load(tracer_kernels::EMPTY)?;
        let warm = Barrier::new(threads as usize);
        let work = || {
            let burst = |stream, count| {
                (0..count).try_for_each(|_| empty.launch(stream, 1, 1, []))?;
                call!(cuStreamSynchronize(stream))
            };
            let stream = call!(cuCtxSetCurrent({ context }.0)).and_then(|()| non_blocking_stream());
            let stream = stream.and_then(|stream| burst(stream, warm_up).map(|()| stream));
            // Even a thread that failed must arrive, or the others would wait for ever.
            warm.wait();
            let began = Instant::now();
            burst(stream?, launches).map(|()| began.elapsed())
        };
        let times: Result<Vec<_>> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .map(|worker| worker.join().map_err(|_| anyhow!("a worker panicked"))?)
                .collect()
        });
        let longest = times?.into_iter().max().unwrap_or_default();
        println!("kernels={}", u64::from(threads) * (u64::from(warm_up) + u64::from(launches)));
        println!(
            "ns_per_launch={:.1}",
            longest.as_nanos() as f64 / f64::from(threads) / f64::from(launches)
        );
        Ok(())
    })?;
    println!("exit_unix_ns={}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos());
    Ok(())
}
