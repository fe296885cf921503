//! What a record with a Python stack costs its thread, in each interpreter that `TEST_PYTHONS` lists.

#[path = "../tests/guest/interpreters.rs"]
mod interpreters;
#[allow(dead_code)]
#[path = "../tests/guest/recording.rs"]
mod recording;

fn main() {
    for python in interpreters::pythons() {
        let figures = interpreters::record(&python, "cost.py", &[]).stdout;
        println!("{figures}{}", python.display());
    }
}
