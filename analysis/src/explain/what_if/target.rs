//! What a name on the command line stands for.

use tracer_events::Name;

use crate::explain::record::activities::Activity;
use crate::explain::record::window::{Origin, Window};
use crate::filter::Matcher;
use crate::kernel_families::Family;
use crate::{kernel_names, stacks};

/// A name that could be several of these is the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TargetKind {
    Kernel,
    Range,
    Line,
    Module,
    Operator,
    Function,
}

impl TargetKind {
    pub const ALL: [Self; 6] =
        [Self::Kernel, Self::Range, Self::Line, Self::Module, Self::Operator, Self::Function];

    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Range => "range",
            Self::Line => "line",
            Self::Module => "module",
            Self::Operator => "operator",
            Self::Function => "function",
        }
    }
}

#[derive(Clone)]
#[non_exhaustive]
pub struct Target {
    /// As the user wrote it.
    pub text: String,
    /// `None` if it may be any.
    pub kind: Option<TargetKind>,
    pub matches: Matcher,
}

/// Which entries of a window's tables a target stands for.
pub(in crate::explain) struct Matches {
    /// Of kernels, or of CUDA's calls.
    pub names: Vec<bool>,
    pub origins: Vec<bool>,
    pub activities: Vec<bool>,
}

impl Target {
    pub fn new(text: String, kind: Option<TargetKind>, matches: Matcher) -> Self {
        Self { text, kind, matches }
    }

    /// Whole or short, and with or without its namespace, template arguments and parameters.
    fn is_function(&self, name: &str) -> bool {
        let short = kernel_names::short(name);
        let plain = short.split('<').next().unwrap_or(&short);
        let last = plain.rsplit([':', '.']).next().unwrap_or(plain);
        let qualified = name.strip_prefix("void ").unwrap_or(name);
        let up_to = |ends: &[char]| qualified.split(ends).next().unwrap_or(qualified);
        [name, &short, plain, last, up_to(&['(']), up_to(&['(', '<'])]
            .into_iter()
            .any(|name| (self.matches)(name))
    }

    fn is_kernel(&self, name: &str) -> bool {
        self.is_function(name)
            || Family::of(name).is_some_and(|family| (self.matches)(family.name()))
            // The summary calls `ncclDevKernel_AllReduce_Sum_f32` by its operation.
            || name.starts_with("nccl") && name.split(['_', '(']).nth(1).is_some_and(|kind| (self.matches)(kind))
    }

    /// The summary calls `MPI_Reduce_scatter` by its operation, `ReduceScatter`.
    fn is_call(&self, name: &str) -> bool {
        let is_operation = |rest: &str| rest.replace('_', "").eq_ignore_ascii_case(&self.text);
        (self.matches)(name) || name.strip_prefix("MPI_").is_some_and(is_operation)
    }

    fn is_place(&self, kind: TargetKind, place: &str) -> bool {
        let (function, line) = stacks::split(place);
        match kind {
            TargetKind::Line => {
                line.contains(':') && ((self.matches)(line) || (self.matches)(place))
            }
            TargetKind::Function => self.is_function(function),
            _ => false,
        }
    }

    /// A module includes those inside it.
    fn is_module(&self, path: &Name) -> bool {
        let outer = path.match_indices(['.', '/']).map(|(at, _)| &path[..at]);
        outer.chain([&**path]).any(|path| (self.matches)(path))
    }

    fn is_origin(&self, kind: TargetKind, origin: &Origin) -> bool {
        match kind {
            TargetKind::Range => origin.ranges.iter().any(|name| (self.matches)(name)),
            TargetKind::Module => origin.module.as_ref().is_some_and(|path| self.is_module(path)),
            TargetKind::Operator => {
                origin.operator.as_ref().is_some_and(|name| self.is_function(name))
            }
            _ => origin.lines.iter().any(|place| self.is_place(kind, place)),
        }
    }

    fn is_activity(&self, kind: TargetKind, activity: &Activity) -> bool {
        let mut frames = activity.stacks.iter().flat_map(|stack| stack.frames.iter());
        match kind {
            TargetKind::Function => frames.any(|frame| self.is_function(&frame.function)),
            TargetKind::Line => frames.any(|frame| {
                frame.line.is_some() && self.is_place(kind, &stacks::brief(&frame.to_string()))
            }),
            _ => false,
        }
    }

    pub(in crate::explain) fn kinds(&self) -> impl Iterator<Item = TargetKind> {
        TargetKind::ALL.into_iter().filter(|kind| self.kind.is_none_or(|own| own == *kind))
    }

    /// What it stands for as any of `kinds`.
    pub(in crate::explain) fn in_window(&self, kinds: &[TargetKind], window: &Window) -> Matches {
        let mut is_work = vec![false; window.names.len()];
        window.operations.iter().for_each(|operation| is_work[operation.name] = true);
        let is_name = |(name, is_work): (&Name, bool)| match is_work {
            true => kinds.contains(&TargetKind::Kernel) && self.is_kernel(name),
            false => kinds.contains(&TargetKind::Function) && self.is_call(name),
        };
        let is_origin = |origin| kinds.iter().any(|kind| self.is_origin(*kind, origin));
        let is_activity = |activity| kinds.iter().any(|kind| self.is_activity(*kind, activity));
        Matches {
            names: window.names.iter().zip(is_work).map(is_name).collect(),
            origins: window.origins.iter().map(is_origin).collect(),
            activities: window.activities.iter().map(is_activity).collect(),
        }
    }
}
