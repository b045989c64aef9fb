//! Copies a trace without its host's name, paths and GPU ids, so that it can be committed.

use std::path::Path;
use std::sync::Arc;

use tracer_events::{CallStack, Event, Frame, Name};
use viewer_export::Writer;

/// Keeps of each absolute path what follows one of these, or else the file's name.
const ROOTS: [&str; 5] =
    ["site-packages/", "/lib/python", "/include/", "tests/programs/", "samples/src/"];

fn relative(path: &str) -> String {
    match ROOTS.iter().find_map(|root| path.rfind(root)) {
        Some(start) if path[start..].starts_with('/') => format!(".{}", &path[start..]),
        Some(start) => path[start..].into(),
        None if path.contains('/') => path.rsplit('/').next().unwrap().into(),
        None => path.into(),
    }
}

fn text(stack: &str) -> Name {
    let frame = |line: &str| {
        line.rsplit_once(" (")
            .map_or(line.into(), |(name, place)| format!("{name} ({}", relative(place)))
    };
    stack.lines().map(frame).collect::<Vec<_>>().join("\n").into()
}

fn stack(stack: &mut Option<Name>) {
    *stack = stack.as_deref().map(text);
}

fn frames(stack: &mut CallStack) {
    let frame = |frame: &Arc<Frame>| {
        let mut frame = Frame::clone(frame);
        frame.file = frame.file.map(|file| relative(&file).into());
        Arc::new(frame)
    };
    *stack = CallStack::new(stack.id, stack.frames.iter().map(frame));
}

pub fn scrub(from: &Path, to: &Path) {
    // Read first, since the two may be one file.
    let events: Vec<_> = crate::events(from).collect();
    let file = std::fs::File::create(to).unwrap();
    for process in events.chunk_by(|a, b| a.0 == b.0) {
        let mut writer = Writer::new(&file, process[0].0);
        for (_, mut event) in process.iter().cloned() {
            match &mut event {
                Event::Process(process) => {
                    process.host = "host".into();
                    process
                        .command
                        .iter_mut()
                        .chain([&mut process.cupti_path])
                        .for_each(|word| *word = relative(word));
                }
                Event::Device(device) => device.uuid = format!("GPU-{}", device.id),
                Event::Context(context) => stack(&mut context.stack),
                Event::Alloc(block) => stack(&mut block.stack),
                Event::Finding(finding) => stack(&mut finding.stack),
                Event::HostSample(sample) => frames(&mut sample.stack),
                Event::CommunicationBegin(begin) => begin.stack.iter_mut().for_each(frames),
                Event::OpDetails(details) => {
                    details.site.iter_mut().for_each(|site| frames(&mut site.stack))
                }
                Event::Tensors(tensors) => {
                    let refused = tensors.refused.iter_mut().map(|(holder, _)| holder);
                    for holder in tensors.holders.iter_mut().chain(refused) {
                        holder.stack = text(&holder.stack);
                    }
                }
                Event::KernelSamples(samples) => {
                    for frame in samples.lines.iter_mut().flat_map(|line| &mut line.frames) {
                        frame.file = frame.file.as_deref().map(|file| relative(file).into());
                    }
                }
                Event::CallEnd(call) => {
                    call.args.iter_mut().for_each(|args| stack(&mut args.stack))
                }
                _ => {}
            }
            writer.write(&event).unwrap();
        }
        writer.flush().unwrap();
    }
}
