//! What PyTorch says in the text of a range, under `emit_nvtx` or `nsys profile --pytorch`.

use crate::imported::Sequence;
use streamscope_trace::SliceKind;

/// They follow the name in this order, each where it applies.
const KEYS: [&str; 4] = [", seq = ", ", op_id = ", ", sizes = ", ", input_op_ids = "];

/// A range's text, taken apart.
pub struct Label<'a> {
    pub name: &'a str,
    pub kind: SliceKind,
    pub sequence: Option<Sequence>,
    /// JSON.
    pub shapes: Option<String>,
}

/// `aten::mm`, `MmBackward0`, and unlike `FSDP::pre_forward (encoder)` or a user's `forward`.
fn is_operator(name: &str) -> bool {
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_node = is_word(name)
        && name
            .trim_end_matches(char::is_numeric)
            .ends_with("Backward");
    let is_qualified = name.contains("::")
        && name.starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
        && name.split("::").all(is_word);
    is_node || is_qualified || name.starts_with("autograd::engine::")
}

impl<'a> Label<'a> {
    /// `aten::mm, seq = 5, op_id = 12, sizes = [[2, 3], [3, 4]]`, or any other text.
    pub fn of(text: &'a str) -> Self {
        let mut name = text;
        let mut values = [None; KEYS.len()];
        for (key, value) in KEYS.iter().zip(&mut values).rev() {
            if let Some((before, after)) = name.rsplit_once(key) {
                (name, *value) = (before, Some(after));
            }
        }
        let [number, id, sizes, _] = values;
        let [number, id] = [number, id].map(|text| text.and_then(|text| text.parse::<u64>().ok()));
        if number.or(id).is_none() {
            (name, values) = (text, [None; KEYS.len()]);
        }
        let kind = match SliceKind::of_pytorch_range(name) {
            SliceKind::Range if name.starts_with("torch.optim.") && name.ends_with(".step") => {
                SliceKind::OptimizerStep
            }
            SliceKind::Range if name.ends_with("DataLoaderIter.__next__") => SliceKind::DataLoading,
            SliceKind::Range if number.is_some() || id.is_some() && is_operator(name) => {
                SliceKind::Operator
            }
            kind => kind,
        };
        let sequence = number.map(|number| Sequence {
            number: number as u32,
            is_backward: name.contains("Backward"),
        });
        let shapes = values[2].and(sizes).map(|sizes| sizes.replace(' ', ""));
        let is_json = |text: &String| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        Self {
            name,
            kind,
            sequence,
            shapes: shapes.filter(is_json),
        }
    }
}
