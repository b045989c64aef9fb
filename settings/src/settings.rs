//! All the settings, read from variables.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::counters::Counters;
use crate::error::SettingError;
use crate::host_rate::HostRate;
use crate::limit::{self, Limit};
use crate::numbers::Numbers;
use crate::output::OutputPattern;
use crate::period::Period;
use crate::record::{self, LaterPart, Parts};
use crate::variables::*;
use crate::window::{Start, Window, duration};
use crate::{cupti_search, spelling};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `None` for the default name.
    pub output: Option<OutputPattern>,
    pub record: Parts,
    pub cupti: Option<PathBuf>,
    pub start: Start,
    pub window: Window,
    /// `None` for all.
    pub ranks: Option<Numbers>,
    pub limit: Limit,
    pub counters: Counters,
}

impl Settings {
    /// Reads the settings among `variables`. An empty value counts as unset.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, SettingError> {
        let (mut settings, mut period) = (Self::default(), None);
        for (name, value) in variables {
            let name = name.to_string_lossy();
            if name.starts_with("TRACER_") && !value.is_empty() {
                let failed = |problem| SettingError { variable: name.to_string(), problem };
                if name == EVERY {
                    period = Some(value.to_string_lossy().parse::<Period>().map_err(failed)?);
                } else {
                    settings.set(&name, value).map_err(failed)?;
                }
            }
        }
        settings.window.check(settings.start)?;
        if let Some(period) = period {
            period.check(&settings.window, settings.start)?;
        }
        settings.record = settings.counters.add_parts(settings.record)?;
        Ok(settings)
    }

    pub fn records_at_once(&self) -> bool {
        self.start == Start::Now
            && self.window.delay.is_none()
            && self.window.range.is_none()
            && !self.record.has_later(LaterPart::BetweenWindows)
    }

    /// Each variable that has no effect, with the part that it needs and `TRACER_RECORD` leaves out.
    pub fn overruled(&self) -> Vec<(&'static str, &'static str)> {
        self.counters.overruled(self.record)
    }

    /// A process without a rank counts as rank 0.
    pub fn records_rank(&self, rank: Option<u32>) -> bool {
        self.ranks.as_ref().is_none_or(|ranks| ranks.contains(rank.unwrap_or(0).into()))
    }

    fn set(&mut self, name: &str, value: OsString) -> Result<(), String> {
        let text = || value.to_str().ok_or("the value is not UTF-8; choose another".to_owned());
        match name {
            OUTPUT => self.output = Some(text()?.parse()?),
            RECORD => (self.record, self.counters.removed_parts) = record::parse(text()?)?,
            START => self.start = text()?.parse()?,
            DELAY => self.window.delay = Some(duration(text()?)?),
            DURATION => {
                let duration = duration(text()?)?;
                if duration.is_zero() {
                    return Err("a window must last some time".into());
                }
                self.window.duration = Some(duration);
            }
            RANGE => self.window.range = Some(text()?.into()),
            OCCURRENCES => self.window.occurrences = Some(Numbers::counted_from_one(text()?)?),
            RANKS => self.ranks = Some(text()?.parse()?),
            MAX_SIZE => self.limit.bytes = limit::size(text()?)?,
            KEEP => self.limit.keep = text()?.parse()?,
            CUPTI => self.cupti = Some(cupti_search::library_at(value.as_ref())?),
            HOST_RATE => _ = text()?.parse::<HostRate>()?,
            _ if COUNTING.contains(&name) => self.counters.set(name, text()?)?,
            // Other software has TRACER_* variables too, so only a near miss is an error. Two slips
            // turn a short name into another word, as KEEP into KEY.
            _ => {
                if let Some(meant) = spelling::nearest(name, &all_variables())
                    && is_near_miss(name, meant)
                {
                    return Err(format!("there is no such setting; did you mean {meant}?"));
                }
            }
        }
        Ok(())
    }
}

fn is_near_miss(given: &str, meant: &str) -> bool {
    [
        OUTPUT,
        RECORD,
        CUPTI,
        START,
        DURATION,
        OCCURRENCES,
        MAX_SIZE,
        SAMPLE_INTERVAL,
        EXACT_KERNELS,
        EXACT_COUNT,
    ]
    .contains(&meant)
        || strsim::damerau_levenshtein(given, meant) == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, value: &str) -> Result<Settings, String> {
        Settings::from_variables([(name.into(), value.into())]).map_err(|error| error.to_string())
    }

    #[test]
    fn a_misspelt_variable_is_named_with_the_right_one() {
        assert_eq!(
            read("TRACER_OUPUT", "x").unwrap_err(),
            "TRACER_OUPUT: there is no such setting; did you mean TRACER_OUTPUT?"
        );
        assert!(read("TRACER_RECORDS", "full").unwrap_err().contains("TRACER_RECORD?"));
    }

    #[test]
    fn variables_of_other_software_and_empty_values_are_left_alone() {
        for (name, value) in
            [("TRACER_ENDPOINT", "x"), ("TRACER_PORT", "1"), ("TRACER_KEY", "1"), (RECORD, "")]
        {
            assert_eq!(read(name, value).unwrap().record, Parts::default(), "{name}");
        }
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        assert!(read(START, "later").unwrap_err().starts_with("TRACER_START: "));
        assert!(read(CUPTI, "/no/such/libcupti.so").unwrap_err().starts_with("TRACER_CUPTI: "));
        assert_eq!(read(START, "api").unwrap().start, Start::Api);
        for (name, value) in [
            (DELAY, "soon"),
            (DELAY, "-1"),
            (DURATION, "1e400"),
            (MAX_SIZE, "500"),
            (MAX_SIZE, "big"),
            (KEEP, "all"),
            (HOST_RATE, "0"),
            (HOST_RATE, "10ms"),
            (EVERY, "often"),
            (EVERY, "2s"),
            (RANKS, "first"),
            (OCCURRENCES, "2"),
        ] {
            assert!(read(name, value).unwrap_err().starts_with(name), "{name}={value}");
        }
    }

    #[test]
    fn times_and_sizes_read_as_people_write_them() {
        for (text, milliseconds) in
            [("2", 2000), ("0.5", 500), ("1.5s", 1500), ("250ms", 250), ("2m 1s", 121_000)]
        {
            assert_eq!(read(DELAY, text).unwrap().window.delay.unwrap().as_millis(), milliseconds);
        }
        for (text, bytes) in
            [("5M", 5_000_000), ("1.5 GiB", 3 << 29), ("2gb", 2_000_000_000), ("none", u64::MAX)]
        {
            assert_eq!(read(MAX_SIZE, text).unwrap().limit.bytes, bytes);
        }
    }

    #[test]
    fn a_period_needs_shorter_windows_and_nothing_else_that_opens_them() {
        let problem = |duration, other| {
            let all = [(EVERY, "2s"), (DURATION, duration), other];
            let read =
                Settings::from_variables(all.map(|(name, value)| (name.into(), value.into())));
            read.err().map(|error| error.problem)
        };
        assert_eq!(problem("100ms", (DELAY, "1m")), None);
        assert!(problem("2s", (DELAY, "1m")).unwrap().contains("must end before the next"));
        assert!(problem("1s", (RANGE, "step")).unwrap().starts_with(RANGE));
        assert!(problem("1s", (START, "manual")).unwrap().starts_with(START));
    }

    #[test]
    fn only_one_setting_may_say_when_to_begin() {
        let both = [(DELAY, "1"), (RANGE, "step")].map(|(name, value)| (name.into(), value.into()));
        assert!(Settings::from_variables(both).unwrap_err().problem.contains("keep only one"));
    }
}
