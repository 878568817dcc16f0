//! A run's steps as a graph, which goes from top to bottom so that it suits a phone.

use std::collections::HashMap;

use abide_core::{StepStatus, StepView, text};
use maud::{Markup, html};

use super::steps::{Look, anchor};

const STEP_WIDTH: i32 = 136;
const STEP_HEIGHT: i32 = 48;
const ACROSS_GAP: i32 = 12;
const DOWN_GAP: i32 = 34;
const MARGIN: i32 = 4;
/// What fits in a step's box.
const ID_CHARS: usize = 15;
/// A wider graph scrolls, since shrunk to a phone's width it could not be read.
const MAX_SHRUNK_WIDTH: i32 = 480;
/// The page is drawn anew for each change, and nobody could follow more lines.
const MAX_SEGMENTS: usize = 3000;

/// Where everything is. A line that passes a layer gets a place of its own there, so that none runs behind a step.
struct Layout {
    /// For each step, the places of those that it needs.
    needs: Vec<Vec<usize>>,
    layers: Vec<usize>,
    /// By step and layer, across from the middle: the step itself in its own layer, and its lines below that.
    centres: HashMap<(usize, usize), i32>,
    width: i32,
}

impl Layout {
    fn of(steps: &[StepView]) -> Option<Self> {
        let places: HashMap<&str, usize> = steps.iter().enumerate().map(|(at, step)| (&*step.id, at)).collect();
        let needs_of = |step: &StepView| step.needs.iter().filter_map(|id| places.get(&**id).copied()).collect();
        let needs: Vec<Vec<usize>> = steps.iter().map(needs_of).collect();
        let mut known = vec![None; steps.len()];
        let layers = Vec::from_iter((0..steps.len()).map(|step| layer(step, &needs, &mut known)));
        let (mut needed_until, mut segments) = (layers.clone(), 0);
        for (need, step) in edges(&needs) {
            needed_until[need] = needed_until[need].max(layers[step]);
            segments += layers[step].saturating_sub(layers[need]);
        }
        if segments > MAX_SEGMENTS {
            return None;
        }
        let (mut centres, mut width) = (HashMap::new(), 0);
        for layer in 0..=*layers.iter().max()? {
            let is_box = |step: usize| layers[step] == layer;
            let mut row = Vec::from_iter(
                (0..steps.len()).filter(|at| is_box(*at) || (layers[*at]..needed_until[*at]).contains(&layer)),
            );
            // Each goes under what it comes from, so that few lines cross.
            row.sort_by_cached_key(|step| {
                let sources = if is_box(*step) { &needs[*step][..] } else { std::slice::from_ref(step) };
                let above = sources.iter().filter_map(|source| centres.get(&(*source, layer.checked_sub(1)?)));
                above.sum::<i32>() / sources.len().max(1) as i32
            });
            let room = |step: usize| ACROSS_GAP + if is_box(step) { STEP_WIDTH } else { 0 };
            let whole: i32 = row.iter().map(|step| room(*step)).sum();
            let mut left = -whole / 2;
            for step in row {
                centres.insert((step, layer), left + room(step) / 2);
                left += room(step);
            }
            width = width.max(whole);
        }
        Some(Self { needs, layers, centres, width })
    }

    fn across(&self, step: usize, layer: usize) -> i32 {
        self.width / 2 + self.centres.get(&(step, layer)).copied().unwrap_or_default()
    }

    fn line(&self, need: usize, step: usize) -> String {
        let (first, last) = (self.layers[need], self.layers[step]);
        let mut from = self.across(need, first);
        let mut path = format!("M{from} {}", top(first) + STEP_HEIGHT);
        for layer in first + 1..=last {
            let (to, bend) =
                (self.across(if layer == last { step } else { need }, layer), top(layer) - DOWN_GAP / 2 - MARGIN);
            let end = top(layer) + if layer == last { 0 } else { STEP_HEIGHT };
            path += &format!("C{from} {bend} {to} {bend} {to} {}V{end}", top(layer) - 2 * MARGIN);
            from = to;
        }
        path
    }
}

/// The length of the longest way to it.
fn layer(step: usize, needs: &[Vec<usize>], known: &mut [Option<usize>]) -> usize {
    if let Some(layer) = known[step] {
        return layer;
    }
    let own = needs[step].iter().map(|need| layer(*need, needs, known) + 1).max().unwrap_or(0);
    *known[step].insert(own)
}

fn edges(needs: &[Vec<usize>]) -> impl Iterator<Item = (usize, usize)> {
    needs.iter().enumerate().flat_map(|(step, needs)| needs.iter().map(move |need| (*need, step)))
}

fn top(layer: usize) -> i32 {
    MARGIN + layer as i32 * (STEP_HEIGHT + DOWN_GAP)
}

pub fn graph(steps: &[StepView], has_ended: bool) -> Markup {
    let Some(layout) = Layout::of(steps) else {
        return html! { p.muted { "These steps need each other in too many ways to be drawn." } };
    };
    let width = layout.width;
    let height = top(layout.layers.iter().copied().max().unwrap_or(0)) + STEP_HEIGHT + MARGIN;
    html! {
        svg #graph .graph.shrinks[width <= MAX_SHRUNK_WIDTH] role="group" aria-label="The steps, each below those that it needs"
            width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } {
            marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="7" markerHeight="7" markerUnits="userSpaceOnUse" orient="auto" {
                path d="M0 0L8 4L0 8z" {}
            }
            g.lines aria-hidden="true" {
                @for (need, step) in edges(&layout.needs) {
                    path.to-come[steps[step].status == StepStatus::Pending] d=(layout.line(need, step)) marker-end="url(#arrow)" {}
                }
            }
            @for (at, step) in steps.iter().enumerate() {
                @let (layer, look) = (layout.layers[at], Look::of(step.status, has_ended));
                @let (x, y) = (layout.across(at, layer) - STEP_WIDTH / 2, top(layer));
                @let after = if step.needs.is_empty() { String::new() } else { format!(", after {}", step.needs.join(", ")) };
                // Voice control finds a link by the words that it shows, so its label begins with those.
                @let name = text::one_line(&step.id, ID_CHARS);
                @let whole = if name == step.id { String::new() } else { format!(", in full {}", step.id) };
                a id={ "node-" (at) } class={ "node " (look.tone) } href={ "#" (anchor(at)) } aria-label={ (name) ": " (look.name) (whole) (after) } {
                    rect x=(x) y=(y) width=(STEP_WIDTH) height=(STEP_HEIGHT) rx="8" {}
                    text.name x=(x + 10) y=(y + 20) { (name) " " }
                    path.mark transform={ "translate(" (x + 10) " " (y + 28) ")" } d=(look.mark) {}
                    text x=(x + 25) y=(y + 37) { (look.name) }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(needs: impl IntoIterator<Item = Vec<usize>>) -> Vec<StepView> {
        let step = |(id, needs): (usize, Vec<usize>)| {
            let needs = Vec::from_iter(needs.iter().map(usize::to_string));
            let view = serde_json::json!({
                "id": id.to_string(), "needs": needs, "kind": "ask", "what": "", "status": "pending", "attempts": 0,
                "output": null, "output_is_cut": false,
            });
            serde_json::from_value(view).unwrap()
        };
        needs.into_iter().enumerate().map(step).collect()
    }

    #[test]
    fn a_step_is_below_all_that_it_needs_and_a_line_passes_beside_the_steps_between() {
        let layout = Layout::of(&steps([vec![1, 2, 3], vec![], vec![1], vec![1]])).unwrap();
        assert_eq!(layout.layers, [2, 0, 1, 1]);
        let [passing, left, right] = [1, 2, 3].map(|step| layout.across(step, 1));
        assert!(0 < passing && passing < left - STEP_WIDTH / 2 && left + STEP_WIDTH < right);
        assert!(right + STEP_WIDTH / 2 < layout.width);
    }

    #[test]
    fn a_long_chain_is_drawn_and_a_thicket_is_not() {
        assert!(Layout::of(&steps((0..500).map(|at| Vec::from_iter((at < 499).then_some(at + 1))))).is_some());
        assert!(Layout::of(&steps((0..100).map(|at| Vec::from_iter(0..at)))).is_none());
    }
}
