//! `TRACER_RECORD`: a level, then parts to add or leave out.

use crate::spelling;

/// Something that can be recorded or left out. Contexts and CUDA calls are always recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Kernels, copies and memsets. They go together: CUPTI before 13.3 leaks in graphs otherwise.
    Gpu,
    GraphNodes,
    Idle,
    Memory,
    Nvtx,
    Overhead,
    /// Calls that only ask, such as `cudaGetDevice` and `cudaEventQuery`.
    Queries,
    /// The driver calls that a runtime call makes.
    Nested,
    /// Of context creation, allocations and failed calls.
    Stacks,
    /// Of launches and synchronisations.
    LaunchStacks,
    Occupancy,
    /// Hardware counters, sampled over the whole GPU.
    Counters,
    /// Hardware counters of chosen kernels, which are run alone and several times.
    ExactCounters,
    UnifiedMemory,
    Telemetry,
    /// A kernel launch is seen as the driver's call alone, which costs half as much.
    DriverLaunches,
}

const NAMES: [(Part, &str); 16] = [
    (Part::Gpu, "gpu"),
    (Part::GraphNodes, "graph-nodes"),
    (Part::Idle, "idle"),
    (Part::Memory, "memory"),
    (Part::Nvtx, "nvtx"),
    (Part::Overhead, "overhead"),
    (Part::Queries, "queries"),
    (Part::Nested, "nested"),
    (Part::Stacks, "stacks"),
    (Part::LaunchStacks, "launch-stacks"),
    (Part::Occupancy, "occupancy"),
    (Part::Counters, "counters"),
    (Part::ExactCounters, "exact-counters"),
    (Part::UnifiedMemory, "unified-memory"),
    (Part::Telemetry, "telemetry"),
    (Part::DriverLaunches, "driver-launches"),
];

/// A part that came after the first release, whose [`Part`] can gain no variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LaterPart {
    /// A kernel's cluster size and its other attributes.
    LaunchAttributes,
    /// What the host's threads are doing.
    HostSamples,
    /// The line of each launch, copy and synchronisation, and under PyTorch its module and operator.
    Lines,
    /// PyTorch's allocations inside its cache.
    Tensors,
    /// Each of PyTorch's operators, with its inputs.
    Operators,
    /// The calls of NCCL and MPI.
    Collectives,
    /// Where inside a kernel the time goes.
    KernelLines,
    /// The host's side goes on being recorded outside capture windows, but for launches of kernels.
    BetweenWindows,
}

const LATER_NAMES: [(LaterPart, &str); 8] = [
    (LaterPart::LaunchAttributes, "launch-attributes"),
    (LaterPart::HostSamples, "host-samples"),
    (LaterPart::Lines, "lines"),
    (LaterPart::Tensors, "tensors"),
    (LaterPart::Operators, "operators"),
    (LaterPart::Collectives, "collectives"),
    (LaterPart::KernelLines, "kernel-lines"),
    (LaterPart::BetweenWindows, "between-windows"),
];

impl LaterPart {
    const fn bit(self) -> u32 {
        1 << (NAMES.len() + self as usize)
    }

    fn named(name: &str) -> Option<Self> {
        LATER_NAMES.iter().find(|(_, known)| *known == name).map(|(part, _)| *part)
    }
}

impl Part {
    pub(crate) fn name(self) -> &'static str {
        NAMES.iter().find(|(part, _)| *part == self).map_or("", |(_, name)| name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts(u32);

impl Parts {
    const BASE: Self = Self::of(&[
        Part::Gpu,
        Part::GraphNodes,
        Part::Idle,
        Part::Memory,
        Part::Nvtx,
        Part::Overhead,
        Part::Stacks,
        Part::Occupancy,
    ])
    .with_later(LaterPart::LaunchAttributes, true);
    const DEFAULT: Self = Self::BASE
        .with_later(LaterPart::HostSamples, true)
        .with_later(LaterPart::Lines, true)
        .with_later(LaterPart::Collectives, true);
    const FULL: Self =
        Self::DEFAULT.with(Part::Queries).with(Part::Nested).with_later(LaterPart::Tensors, true);
    const LIGHT: Self = Self::BASE.without(Part::Gpu).without(Part::Overhead);
    const PRODUCTION: Self = Self::DEFAULT.with_later(LaterPart::BetweenWindows, true);
    const LEVELS: [(&str, Self); 4] = [
        ("light", Self::LIGHT),
        ("production", Self::PRODUCTION),
        ("default", Self::DEFAULT),
        ("full", Self::FULL),
    ];

    const fn of(parts: &[Part]) -> Self {
        match parts {
            [] => Self(0),
            [first, rest @ ..] => Self::of(rest).with(*first),
        }
    }

    pub(crate) const fn with(self, part: Part) -> Self {
        Self(self.0 | 1 << part as u32)
    }

    const fn without(self, part: Part) -> Self {
        Self(self.0 & !(1 << part as u32))
    }

    const fn with_later(self, part: LaterPart, is_on: bool) -> Self {
        Self(if is_on { self.0 | part.bit() } else { self.0 & !part.bit() })
    }

    /// Even if it lacks another that it needs.
    pub(crate) fn is_chosen(self, part: Part) -> bool {
        self == self.with(part)
    }

    pub fn has(self, part: Part) -> bool {
        let needs_gpu =
            matches!(part, Part::GraphNodes | Part::Idle | Part::Occupancy | Part::ExactCounters);
        self.is_chosen(part) && (!needs_gpu || self.has(Part::Gpu))
    }

    pub fn has_later(self, part: LaterPart) -> bool {
        let needs_gpu =
            matches!(part, LaterPart::LaunchAttributes | LaterPart::Lines | LaterPart::KernelLines);
        self.0 & part.bit() != 0 && (!needs_gpu || self.has(Part::Gpu))
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let first = NAMES.into_iter().filter(move |(part, _)| self.has(*part));
        let later = LATER_NAMES.into_iter().filter(move |(part, _)| self.has_later(*part));
        first.map(|(_, name)| name).chain(later.map(|(_, name)| name))
    }
}

impl Default for Parts {
    fn default() -> Self {
        Self::DEFAULT
    }
}

fn part(name: &str) -> Result<Part, String> {
    let found = NAMES.iter().find(|(_, known)| *known == name).map(|(part, _)| *part);
    let all = [&NAMES.map(|(_, name)| name)[..], &LATER_NAMES.map(|(_, name)| name)].concat();
    found.ok_or_else(|| spelling::unknown("part", name, &all))
}

fn level(name: &str) -> Result<Parts, String> {
    match Parts::LEVELS.iter().find(|(known, _)| *known == name) {
        Some((_, parts)) => Ok(*parts),
        None if part(name).is_ok() || LaterPart::named(name).is_some() => {
            Err(format!("{name:?} is a part; write +{name} or -{name}"))
        }
        None => Err(spelling::unknown("level", name, &Parts::LEVELS.map(|(name, _)| name))),
    }
}

/// The parts that `text` chooses, and those that it leaves out by name.
pub(crate) fn parse(text: &str) -> Result<(Parts, Vec<Part>), String> {
    let spaced = text.replace('+', " +").replace(',', " ");
    let (mut parts, mut removed) = (Parts::DEFAULT, Vec::new());
    for (position, word) in spaced.split_whitespace().enumerate() {
        if let Some(part) = word.strip_prefix(['+', '-']).and_then(LaterPart::named) {
            parts = parts.with_later(part, word.starts_with('+'));
        } else if let Some(name) = word.strip_prefix('+') {
            parts = parts.with(part(name)?);
        } else if let Some(name) = word.strip_prefix('-') {
            parts = parts.without(part(name)?);
            removed.push(part(name)?);
        } else {
            parts = level(word)?;
            if position > 0 {
                return Err(format!("the level {word:?} must come first, and only one may"));
            }
        }
    }
    removed.retain(|part| !parts.is_chosen(*part));
    Ok((parts, removed))
}

impl std::str::FromStr for Parts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(parse(text)?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(text: &str) -> Result<String, String> {
        Ok(text.parse::<Parts>()?.names().collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn levels_and_parts_combine() {
        assert_eq!(
            names("default").unwrap(),
            "gpu graph-nodes idle memory nvtx overhead stacks occupancy launch-attributes host-samples lines collectives"
        );
        assert_eq!(names("light").unwrap(), "memory nvtx stacks");
        assert_eq!(
            names("light+gpu, -nvtx").unwrap(),
            "gpu graph-nodes idle memory stacks occupancy launch-attributes"
        );
        assert_eq!(
            names("-graph-nodes,-idle,-host-samples,-lines,-collectives").unwrap(),
            "gpu memory nvtx overhead stacks occupancy launch-attributes"
        );
        assert_eq!(names("production"), names("+between-windows"));
        assert!(
            names("-launch-attributes")
                .unwrap()
                .ends_with("occupancy host-samples lines collectives")
        );
        assert_eq!(
            names("full,-gpu").unwrap(),
            "memory nvtx overhead queries nested stacks host-samples tensors collectives"
        );
    }

    #[test]
    fn mistakes_come_with_the_remedy() {
        assert_eq!(names("ful").unwrap_err(), r#"unknown level "ful"; did you mean "full"?"#);
        assert_eq!(names("+nvxt").unwrap_err(), r#"unknown part "nvxt"; did you mean "nvtx"?"#);
        assert!(names("+everything").unwrap_err().contains("use one of: gpu, graph-nodes"));
        assert!(names("nvtx").unwrap_err().contains("write +nvtx or -nvtx"));
        assert!(names("-nvtx,full").unwrap_err().contains("must come first"));
    }
}
