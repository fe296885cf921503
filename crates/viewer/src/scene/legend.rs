//! What the colours and symbols mean.

use super::lanes::draw_symbol;
use super::{DrawList, Font, Scene};
use crate::index::{Ink, Item, Kind, state_name};
use ecolor::Color32;
use emath::{Align, Rect, pos2, vec2};
use streamscope_analysis::order::Relation;
use streamscope_trace::ThreadState;

const FONT: Font = Font::Sans(11.5);
const MOST_CAUSES: usize = 4;

enum Key {
    Swatch(Color32),
    Symbol(Kind),
    Hatch,
    None,
}

impl Scene<'_> {
    pub(super) fn draw_legend(&self, list: &mut DrawList) {
        let (rect, palette) = (self.layout.legend, self.palette);
        list.clip(rect);
        list.fill(rect, 0.0, palette.panel);
        list.horizontal_rule(rect.x_range(), rect.top(), palette.border);
        let (mut x, y) = (rect.left() + 10.0, rect.center().y);
        for (key, label) in self.legend_entries() {
            let indent = if matches!(key, Key::None) { 0.0 } else { 15.0 };
            let right = x + indent + FONT.width(&label);
            if right > rect.right() {
                break;
            }
            let swatch = Rect::from_center_size(pos2(x + 5.0, y), vec2(10.0, 10.0));
            match key {
                Key::Swatch(color) => list.fill(swatch, 2.0, color),
                Key::Symbol(kind) => {
                    draw_symbol(kind, swatch.center(), 5.0, palette.fill(kind.into()), list);
                }
                Key::Hatch => list.hatch(swatch, palette.stall),
                Key::None => {}
            }
            list.text(pos2(x + indent, y), Align::Min, label, FONT, palette.weak);
            x = (right + 9.0).round();
        }
    }

    fn legend_entries(&self) -> Vec<(Key, String)> {
        let (model, palette) = (self.model, self.palette);
        let mut entries = Vec::new();
        if self.emphasis.critical_path {
            entries.push((Key::Swatch(palette.path), "critical path".into()));
        }
        if let Some(order) = self.emphasis.order {
            let name = FONT.fit(model.name(Item::Op(order.anchor)), 200.0);
            entries.push((Key::None, format!("Order around {name}:")));
            for (relation, meaning) in [
                (Relation::Before, "guaranteed before it"),
                (Relation::Unordered, "unordered with it"),
                (Relation::After, "guaranteed after it"),
            ] {
                let label = format!("{} {meaning}", order.count(relation));
                entries.push((Key::Swatch(palette.relation(relation)), label));
            }
            return entries;
        }
        let has = |kind: Kind| model.timeline.kinds[kind as usize];
        let key_of = |(kind, label): (Kind, &str)| match kind {
            Kind::Record | Kind::Wait | Kind::Mark => (Key::Symbol(kind), label.into()),
            _ => (Key::Swatch(palette.fill(kind.into())), label.into()),
        };
        // The most needed come first, since a narrow window has no room for all. The headers
        // name the other tracks.
        let work = [
            (Kind::Kernel, "compute"),
            (Kind::Communication, "communication"),
            (Kind::Upload, "upload"),
            (Kind::Download, "download"),
            (Kind::DeviceCopy, "device copy"),
            (Kind::HostCopy, "host copy"),
            (Kind::Memset, "memset"),
            (Kind::HostFunction, "host function"),
        ];
        entries.extend(work.into_iter().filter(|&(kind, _)| has(kind)).map(key_of));
        if let Some(ledger) = model.analysis.pace.as_ref().map(|pace| &pace.ledgers[0]) {
            let least_ns = ledger.sum_ns(|_| true) / 100;
            let idle = ledger
                .lines
                .iter()
                .filter(|(used, ns)| !used.is_own_work() && *ns > least_ns);
            entries.extend(idle.take(MOST_CAUSES).map(|&(used, _)| {
                (
                    Key::Swatch(palette.in_ledger(Ink::of_use(used))),
                    format!("idle: {}", used.id()),
                )
            }));
        }
        if !model.analysis.waits.waits.is_empty() {
            entries.push((Key::Hatch, "waiting".into()));
        }
        let states = [
            ThreadState::Running,
            ThreadState::Asleep,
            ThreadState::WaitingForGil,
        ];
        let states = states
            .into_iter()
            .filter(|&state| model.timeline.states.contains(&state));
        entries.extend(states.map(|s| {
            (
                Key::Swatch(palette.fill(Ink::of_state(s))),
                state_name(s).into(),
            )
        }));
        let rest = [
            (Kind::Record, "record"),
            (Kind::Wait, "wait"),
            (Kind::FailedCall, "failed call"),
            (Kind::RuntimeCall, "call"),
            (Kind::SyncCall, "sync"),
            (Kind::DriverCall, "driver call"),
            (Kind::Opaque, "other work"),
            (Kind::Mark, "other mark"),
        ];
        entries.extend(rest.into_iter().filter(|&(kind, _)| has(kind)).map(key_of));
        entries
    }
}
