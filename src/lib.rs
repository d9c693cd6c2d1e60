//! The inside of the `mcpops` binary. It has no public API: the command line, its JSON, the config and the state
//! files are the interface. Modules import only from those listed after them.

// `json!` recurses several times for each field, and a session has many.
#![recursion_limit = "256"]

#[cfg(any(test, fuzzing))]
pub mod fuzzing;

mod cli;

mod doctor;

mod console;

mod demo;

mod export;

mod backend;

mod fleet;

mod query;

mod history;

mod action;

mod supervise;

mod hook;

mod tap;

mod meter;

mod recorder;

mod host;

mod store;

mod net;

mod process;

mod config;

mod log;

mod wire;

mod domain;

#[doc(hidden)]
pub fn main() -> std::process::ExitCode {
    process::survive_file_size_limit();
    log::start();
    cli::main()
}
