//! What views and dialogs draw with. The canvas takes only [`Text`], which is printable by construction.

mod canvas;
pub mod chart;
pub mod figures;
pub mod json;
pub mod markdown;
pub mod table;
mod text;

use ratatui::layout::Rect;

pub use self::canvas::Canvas;
pub use self::text::{Text, wrap_all, wrap_within};

/// A count of rows or columns as the terminal measures them.
pub fn rows(count: usize) -> u16 {
    u16::try_from(count).unwrap_or(u16::MAX)
}

/// The first rows of an area, and the rest.
pub fn split_top(area: Rect, height: u16) -> (Rect, Rect) {
    let height = height.min(area.height);
    (Rect { height, ..area }, Rect { y: area.y + height, height: area.height - height, ..area })
}

/// The first columns of an area, and the rest.
pub fn split_left(area: Rect, width: u16) -> (Rect, Rect) {
    let width = width.min(area.width);
    (Rect { width, ..area }, Rect { x: area.x + width, width: area.width - width, ..area })
}
