//! The job's history in one row.

use abide_core::story::Story;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::items::glyph;

/// The latest marks that fit, further apart where more time passed.
pub fn timeline(story: &Story, is_whole: bool, width: usize) -> Line<'static> {
    let room = width.saturating_sub(2);
    let mut all = story.items.iter().rev().filter_map(|item| Some((item.mark()?, item.at)));
    // Some fonts draw the marks wider than a cell, so each has a stroke after it.
    let mut marks = Vec::from_iter(all.by_ref().take(room / 2));
    marks.reverse();
    let waits = marks.windows(2).map(|pair| pair[1].1.duration_since(pair[0].1).as_secs().max(1));
    let gaps = Vec::from_iter(waits.map(|seconds| 1 + seconds.ilog(4) as usize));
    let fits = |widest: &usize| marks.len() + gaps.iter().map(|gap| gap.min(widest)).sum::<usize>() <= room;
    let widest = (1..=8).rev().find(fits).unwrap_or(1);
    let stroke = |cells: usize| "─".repeat(cells).dim();
    let mut spans = vec![if is_whole && all.next().is_none() { stroke(1) } else { "…".dim() }];
    for (at, (mark, _)) in marks.iter().enumerate() {
        spans.extend([glyph(*mark), stroke(gaps.get(at).map_or(0, |gap| widest.min(*gap)))]);
    }
    spans.push(stroke(width.saturating_sub(spans.iter().map(Span::width).sum())));
    spans.into()
}
