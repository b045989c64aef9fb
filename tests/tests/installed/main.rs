//! The three ways to install, each from a git URL, and what they leave once their source is gone.

mod python;
mod routes;
mod source;
mod unpacking;
mod wheel;
