//! The `TRACER_*` settings. The library and `tracer run` both read them here, so the command
//! refuses exactly what the library would.
#![forbid(unsafe_code)]

pub mod cupti_search;
mod identity;
mod output;
mod record;
mod spelling;

use std::ffi::OsString;
use std::path::PathBuf;

pub use identity::Identity;
pub use output::{OutputPattern, create_unused};
pub use record::{Part, Parts};

pub const OUTPUT: &str = "TRACER_OUTPUT";
pub const RECORD: &str = "TRACER_RECORD";
pub const CUPTI: &str = "TRACER_CUPTI";
pub const START: &str = "TRACER_START";
const VARIABLES: [&str; 4] = [OUTPUT, RECORD, CUPTI, START];

/// A setting that cannot be used. The message ends with the remedy.
#[derive(Debug, thiserror::Error)]
#[error("{variable}: {problem}")]
pub struct SettingError {
    pub variable: String,
    pub problem: String,
}

/// When recording begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Now,
    /// At `tracer_start`.
    Api,
}

impl std::str::FromStr for Start {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "now" => Ok(Self::Now),
            "api" => Ok(Self::Api),
            other => Err(spelling::unknown("value", other, &["now", "api"])),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// `None` for the default name.
    pub output: Option<OutputPattern>,
    pub record: Parts,
    pub cupti: Option<PathBuf>,
    pub start: Start,
}

impl Settings {
    /// Reads the settings among `variables`. An empty value counts as unset.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, SettingError> {
        let mut settings = Self::default();
        for (name, value) in variables {
            let name = name.to_string_lossy();
            if name.starts_with("TRACER_") && !value.is_empty() {
                let failed = |problem| SettingError { variable: name.to_string(), problem };
                settings.set(&name, value).map_err(failed)?;
            }
        }
        Ok(settings)
    }

    fn set(&mut self, name: &str, value: OsString) -> Result<(), String> {
        let text = || value.to_str().ok_or("the value is not UTF-8; choose another".to_owned());
        match name {
            OUTPUT => self.output = Some(text()?.parse()?),
            RECORD => self.record = text()?.parse()?,
            START => self.start = text()?.parse()?,
            CUPTI => self.cupti = Some(cupti_search::chosen(value.as_ref())?),
            // Other software has TRACER_* variables too, so only a near miss is an error.
            _ => {
                if let Some(meant) = spelling::nearest(name, &VARIABLES) {
                    return Err(format!("there is no such setting; did you mean {meant}?"));
                }
            }
        }
        Ok(())
    }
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
        for (name, value) in [("TRACER_ENDPOINT", "x"), ("TRACER_PORT", "1"), (RECORD, "")] {
            assert_eq!(read(name, value).unwrap().record, Parts::default(), "{name}");
        }
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        assert!(read(START, "later").unwrap_err().starts_with("TRACER_START: "));
        assert!(read(CUPTI, "/no/such/libcupti.so").unwrap_err().starts_with("TRACER_CUPTI: "));
        assert_eq!(read(START, "api").unwrap().start, Start::Api);
    }
}
