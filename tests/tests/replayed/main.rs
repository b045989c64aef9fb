//! The tests that need no GPU: recordings replayed through the real library, and the command.

mod commands;
mod faults;
mod layering;
mod library;
mod manual;
mod perfetto;
mod run;
mod scenarios;
mod settings;
