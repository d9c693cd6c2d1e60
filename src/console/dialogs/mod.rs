//! The one path of every action: plan, show, confirm, run, report.

mod choices;
mod consent;
mod dialog;
mod draw;
mod input_form;
mod tenant;

pub use self::dialog::{Dialog, Step};
pub use self::draw::draw;
pub use self::input_form::InputForm;
