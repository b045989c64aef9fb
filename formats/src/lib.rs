//! Other tools' formats: events out as Parquet.
#![forbid(unsafe_code)]

pub mod parquet;
mod series;
