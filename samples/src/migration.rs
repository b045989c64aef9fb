//! Contexts that are created on one thread and, on request, finished on another.

use std::ptr::null_mut;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::{Result, anyhow};

use crate::cuda::{Context, Kernel, call, create};

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 4)]
    pub threads: usize,
    /// How long each kernel runs
    #[arg(long, default_value_t = 10)]
    pub milliseconds: u64,
    /// Hand each context to the next thread, which runs a second kernel in it
    #[arg(long)]
    pub hand_over: bool,
    /// Destroy no context
    #[arg(long)]
    pub leak: bool,
}

type Handed = (Context, Kernel);

pub fn run(options: &Options) -> Result<()> {
    let (mut senders, receivers): (Vec<_>, Vec<_>) =
        (0..options.threads).map(|_| mpsc::channel()).unzip();
    senders.rotate_left(options.threads.min(1));
    std::thread::scope(|scope| {
        let mut workers = Vec::new();
        for (index, (next, previous)) in senders.into_iter().zip(receivers).enumerate() {
            let thread = std::thread::Builder::new().name(format!("worker-{index}"));
            workers
                .push(thread.spawn_scoped(scope, move || work(options, index, &next, &previous))?);
        }
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().map_err(|_| anyhow!("a worker panicked"))?)
    })
}

fn work(
    options: &Options,
    index: usize,
    next: &Sender<Handed>,
    previous: &Receiver<Handed>,
) -> Result<()> {
    let own_task = std::fs::read_link("/proc/thread-self")?;
    println!("worker_{index}_tid={}", own_task.file_name().unwrap_or_default().display());

    let context = Context(create!(cuCtxCreate_v2(_, 0, 0))?);
    let mut held = (context, Kernel::load(tracer_kernels::DELAY)?);
    call!(cuCtxPopCurrent_v2(&mut null_mut()))?;
    delay(held, options)?;
    if options.hand_over {
        next.send(held)?;
        held = previous.recv()?;
        delay(held, options)?;
    }
    if options.leak { Ok(()) } else { call!(cuCtxDestroy_v2(held.0.0)) }
}

fn delay((context, kernel): Handed, options: &Options) -> Result<()> {
    call!(cuCtxPushCurrent_v2(context.0))?;
    kernel.launch(null_mut(), 1, 1, [options.milliseconds * 1_000_000])?;
    call!(cuCtxSynchronize())?;
    call!(cuCtxPopCurrent_v2(&mut null_mut()))
}
