//! The text above a picture, so that it stands on its own in a bug report.

use crate::index::{Model, Topic};
use crate::inspect;
use crate::scene::{DrawList, Font, Palette};
use emath::{Align, Pos2, Rect, pos2, vec2};
use streamscope_trace::units::duration;

const FONT: Font = Font::Mono(12.0);
const LINE_HEIGHT: f32 = 18.0;
const MARGIN: f32 = 10.0;
const MOST_LINES_PER_PARAGRAPH: usize = 4;

/// Returns the caption's height.
pub fn draw(
    model: Model,
    topic: Option<Topic>,
    lanes_are_cut: bool,
    width: f32,
    palette: &Palette,
    list: &mut DrawList,
) -> f32 {
    let mut paragraphs = Vec::new();
    if let Some(topic) = topic {
        let sheet = inspect::sheet(model, topic);
        let heading = match topic {
            Topic::Span(step) => {
                let length = duration(model.extent(step).duration_ns());
                format!("A typical step: {}, of {length}", sheet.title)
            }
            _ => format!("{}: {}", sheet.tag, sheet.title),
        };
        paragraphs.push((heading, palette.topic(model, topic)));
        paragraphs.extend(sheet.explanation.map(|text| (text, palette.text)));
        for excerpt in sheet.excerpts {
            let own = excerpt.lines.iter().find(|(line, _)| *line == excerpt.line);
            let code = own.map_or("", |(_, text)| text.trim());
            let text = format!("{}: {code} ← {}", excerpt.short_place, excerpt.label);
            paragraphs.push((text.trim_end_matches(" ← ").into(), palette.weak));
        }
        paragraphs.extend(sheet.fix.map(|fix| (format!("fix: {fix}"), palette.text)));
    } else {
        paragraphs.push((inspect::run_heading(model.trace).title, palette.text));
    }
    let mut caveats = streamscope_report::caveats(model.trace);
    caveats.extend(lanes_are_cut.then(|| "There are more lanes than a picture holds.".into()));
    paragraphs.extend(caveats.into_iter().map(|text| (text, palette.warning)));

    let room = width - 2.0 * MARGIN;
    let lines = paragraphs
        .iter()
        .flat_map(|(text, color)| (wrap(text, room).into_iter()).map(move |line| (line, *color)));
    let lines: Vec<_> = lines.collect();
    let height = lines.len() as f32 * LINE_HEIGHT + 2.0 * MARGIN;
    let rect = Rect::from_min_size(Pos2::ZERO, vec2(width, height));
    list.clip(rect);
    list.fill(rect, 0.0, palette.canvas);
    list.horizontal_rule(rect.x_range(), height - 1.0, palette.border);
    for (index, (line, color)) in lines.into_iter().enumerate() {
        let at = pos2(MARGIN, MARGIN + (index as f32 + 0.5) * LINE_HEIGHT);
        list.text(at, Align::Min, line, FONT, color);
    }
    height
}

fn wrap(text: &str, room: f32) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), String::new());
    for word in text.split_inclusive(' ') {
        let may_break = !line.is_empty() && lines.len() + 1 < MOST_LINES_PER_PARAGRAPH;
        if may_break && FONT.width(&line) + FONT.width(word) > room {
            lines.push(std::mem::take(&mut line));
        }
        line += word;
    }
    lines.push(line);
    lines
        .iter()
        .map(|line| FONT.fit(line.trim_end(), room))
        .collect()
}
