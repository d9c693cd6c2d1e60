//! Variables that this process sets for itself, and that one of its children must not inherit.

use std::ffi::OsString;
use std::process::Command;

/// The values that the variables had before.
pub struct Replaced(Vec<(String, Option<OsString>)>);

/// Sets each variable, or unsets it if the value is empty. Call it only before any thread is started.
#[expect(unsafe_code)]
pub fn replace_variables(variables: &[(String, String)]) -> Replaced {
    let before = variables.iter().map(|(name, _)| (name.clone(), std::env::var_os(name))).collect();
    for (name, value) in variables {
        // SAFETY: `wrap` calls this first, so no other thread can be reading the environment.
        unsafe { if value.is_empty() { std::env::remove_var(name) } else { std::env::set_var(name, value) } }
    }
    Replaced(before)
}

impl Replaced {
    /// Gives the child the values from before.
    pub fn restore_in(&self, command: &mut Command) {
        for (name, value) in &self.0 {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }
}
