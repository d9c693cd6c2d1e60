//! A session's timeline. `steps` collects what happened, `layout` orders and folds it, and `rows` picks what is shown.

pub mod layout;
pub mod nesting;
mod repeats;
pub mod row;
pub mod rows;
pub mod steps;
#[cfg(test)]
mod tests;
