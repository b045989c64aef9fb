//! Sites in Python. One is known by a hash of its frames' code and instructions, and of the modules that
//! are being called.

use std::hash::Hasher;

use rustc_hash::FxHasher;

use super::module_paths::{Module, ModulePaths};
use super::repeating_map::RepeatingMap;
use super::site::{RawSite, SiteId};
use crate::os::memory::Memory;
use crate::os::python::{FrameReader, Interpreter, RawFrame, interpreter};

const MAX_FRAMES: usize = 200;
/// Beyond this many, the thread's sites are forgotten.
const MAX_SITES: usize = 1 << 16;
/// The method of `torch.nn.Module` through which every call of one goes, from PyTorch 2.1.
const MODULE_CALL: (&str, &str) = ("_wrapped_call_impl", "/module.py");

pub struct Found {
    pub site: SiteId,
    pub has_module: bool,
    /// A hash of the innermost frame.
    pub innermost: u64,
}

#[derive(Default)]
pub struct PythonSites {
    known: RepeatingMap<u64, SiteId>,
    frames: Vec<RawFrame>,
    /// The address of the code of [`MODULE_CALL`], once it has been seen.
    module_call: usize,
    reader: Option<FrameReader>,
    paths: ModulePaths,
}

impl PythonSites {
    /// `None` unless Python called us.
    #[inline]
    pub fn find(&mut self, new: &mut Option<Box<RawSite>>) -> Option<Found> {
        let python = interpreter()?;
        let mut memory = python.own_frames(MAX_FRAMES, &mut self.frames);
        let (innermost, (mut key, mut has_module)) =
            (*self.frames.first()?, self.key(python, &mut memory));
        if self.known.get(key).is_none() {
            let site = new.insert(self.describe(python, &mut memory)?);
            // It may have just learnt how modules are called.
            (key, has_module) = self.key(python, &mut memory);
            *self.known.get_or_insert(key, SiteId::default) = site.id;
        }
        let innermost = (innermost.code ^ innermost.offset.rotate_left(48)) as u64;
        Some(Found { site: *self.known.get(key)?, has_module, innermost })
    }

    #[inline]
    fn key(&self, python: &Interpreter, memory: &mut impl Memory) -> (u64, bool) {
        let (mut hasher, mut has_module) = (FxHasher::default(), false);
        for frame in &self.frames {
            hasher.write_usize(frame.code ^ frame.offset.rotate_left(48));
            hasher.write_usize(python.file_of(memory, frame));
            if frame.code == self.module_call
                && let Some(module) = Module::called_in(python, memory, frame)
            {
                has_module = true;
                hasher.write_usize(module.object);
                hasher.write_usize(module.dictionary);
            }
        }
        (hasher.finish(), has_module)
    }

    #[cold]
    fn describe(&mut self, python: &Interpreter, memory: &mut impl Memory) -> Option<Box<RawSite>> {
        if self.known.len() >= MAX_SITES {
            self.known = RepeatingMap::default();
        }
        let reader = self.reader.get_or_insert_with(|| FrameReader::new(python.clone()));
        let frames = reader.name(memory, &self.frames)?;
        if self.module_call == 0 {
            let is_call = |frame: &&RawFrame| {
                reader.name(memory, &[**frame]).iter().flatten().any(|named| {
                    &*named.function == MODULE_CALL.0
                        && named.file.as_ref().is_some_and(|file| file.ends_with(MODULE_CALL.1))
                })
            };
            if frames.iter().any(|frame| &*frame.function == MODULE_CALL.0) {
                self.module_call = self.frames.iter().find(is_call).map_or(0, |frame| frame.code);
            }
        }
        let calls = self.frames.iter().rev().filter(|frame| frame.code == self.module_call);
        let modules: Vec<_> =
            calls.filter_map(|frame| Module::called_in(python, memory, frame)).collect();
        let module = self.paths.of_innermost(python, &modules);
        Some(Box::new(RawSite { id: SiteId::new(), native: None, python: frames, module }))
    }
}
