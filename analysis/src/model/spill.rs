//! Sorted runs of events in a temporary file, for when too many wait to be held in memory.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;
use tracer_events::{CallBegin, CallEnd, Event, GpuOp, LaunchSite, Name, Timestamp, Work};

use super::launch_sites::Addresses;

/// So many events of each run are in memory.
const BLOCK_EVENTS: usize = 512;
const MOST_NAMES: usize = 1 << 16;

/// With its time, and the number of the name or the site that was taken out of it.
type Stored = (Timestamp, Option<u32>, Event);

struct Run {
    /// The offset and length of each block that is still to be read.
    blocks: VecDeque<(u64, usize)>,
    read: VecDeque<Stored>,
}

pub struct Spill {
    /// It has no name, so nothing is left of it however the program ends.
    file: File,
    length: u64,
    runs: Vec<Run>,
    /// The time of each run's next event. Of equal times, the older run's comes first.
    next: BinaryHeap<Reverse<(Timestamp, usize)>>,
    names: Vec<Name>,
    numbers: FxHashMap<Name, u32>,
    /// Holding them keeps their addresses from being used again.
    sites: Vec<LaunchSite>,
    site_numbers: FxHashMap<(Addresses, bool), u32>,
}

/// A kernel's name or a stack can take kilobytes, and comes again and again.
fn long_name(event: &mut Event) -> Option<&mut Name> {
    match event {
        Event::Gpu(GpuOp { work: Work::Kernel(kernel), .. }) => Some(&mut kernel.name),
        Event::CallBegin(CallBegin { name, .. }) => Some(name),
        Event::CallEnd(CallEnd { args: Some(args), .. }) => args.stack.as_mut(),
        Event::Alloc(allocation) => allocation.stack.as_mut(),
        _ => None,
    }
}

impl Spill {
    pub fn create() -> io::Result<Self> {
        let (runs, next, names, numbers, sites, site_numbers) = Default::default();
        Ok(Self {
            file: tempfile::tempfile()?,
            length: 0,
            runs,
            next,
            names,
            numbers,
            sites,
            site_numbers,
        })
    }

    /// A site has a whole stack, and nearly every operation has one.
    fn take_site(&mut self, site: &mut Option<LaunchSite>) -> Option<u32> {
        let key = site.as_ref().map(|site| (Addresses::of(site), site.is_first))?;
        if self.sites.len() >= MOST_NAMES && !self.site_numbers.contains_key(&key) {
            return None;
        }
        let site = site.take()?;
        Some(*self.site_numbers.entry(key).or_insert_with(|| {
            self.sites.push(site);
            self.sites.len() as u32 - 1
        }))
    }

    fn take_name(&mut self, event: &mut Event) -> Option<u32> {
        if let Event::OpDetails(details) = event {
            return self.take_site(&mut details.site);
        }
        let name = long_name(event)?;
        let number = match self.numbers.get(name) {
            Some(&number) => number,
            None if self.names.len() >= MOST_NAMES => return None,
            None => {
                self.numbers.insert(name.clone(), self.names.len() as u32);
                self.names.push(name.clone());
                self.names.len() as u32 - 1
            }
        };
        *name = Name::default();
        Some(number)
    }

    /// `events` are in time order. If it fails, none of them has been added.
    pub fn add_run(&mut self, events: impl Iterator<Item = (Timestamp, Event)>) -> io::Result<()> {
        let mut events = events.peekable();
        let Some(&(first, _)) = events.peek() else { return Ok(()) };
        let mut blocks = VecDeque::new();
        while events.peek().is_some() {
            let stored = events.by_ref().take(BLOCK_EVENTS);
            let stored: Vec<Stored> =
                stored.map(|(at, mut event)| (at, self.take_name(&mut event), event)).collect();
            let plain = postcard::to_allocvec(&stored).map_err(io::Error::other)?;
            let packed = snap::raw::Encoder::new().compress_vec(&plain)?;
            self.file.write_all_at(&packed, self.length)?;
            blocks.push_back((self.length, packed.len()));
            self.length += packed.len() as u64;
        }
        self.next.push(Reverse((first, self.runs.len())));
        self.runs.push(Run { blocks, read: VecDeque::new() });
        Ok(())
    }

    /// Of the earliest event.
    pub fn next_time(&self) -> Option<Timestamp> {
        self.next.peek().map(|Reverse((at, _))| *at)
    }

    /// Takes the earliest event. If it fails, the rest of that event's run is lost.
    pub fn pop(&mut self) -> io::Result<Option<(Timestamp, Event)>> {
        let Some(Reverse((_, index))) = self.next.pop() else { return Ok(None) };
        let run = &mut self.runs[index];
        // Two are needed: the one to give, and the one whose time ranks the run.
        while run.read.len() < 2
            && let Some((offset, length)) = run.blocks.pop_front()
        {
            let mut packed = vec![0; length];
            self.file.read_exact_at(&mut packed, offset)?;
            let plain = snap::raw::Decoder::new().decompress_vec(&packed)?;
            run.read.extend(postcard::from_bytes::<Vec<Stored>>(&plain).map_err(io::Error::other)?);
        }
        let Some((at, number, mut event)) = run.read.pop_front() else { return Ok(None) };
        match run.read.front() {
            Some(&(next, ..)) => self.next.push(Reverse((next, index))),
            None => run.read.shrink_to_fit(),
        }
        if let (Some(number), Event::OpDetails(details)) = (number, &mut event) {
            details.site = Some(self.sites[number as usize].clone());
        } else if let Some((number, name)) = number.zip(long_name(&mut event)) {
            *name = self.names[number as usize].clone();
        }
        Ok(Some((at, event)))
    }
}
