//! Decodes chunks on several threads.

use std::sync::mpsc;

/// More than this outrun the one thread that takes their results.
const MAX_WORKERS: usize = 4;

/// Gives `consume` the decoded items in order, with only a few of them in memory at a time.
pub fn in_order<Item: Sync, Decoded: Send, Output>(
    items: &[Item],
    decode: impl Fn(&Item) -> Decoded + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = Decoded>) -> Output,
) -> Output {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = cores.min(MAX_WORKERS).min(items.len());
    if workers <= 1 {
        return consume(&mut items.iter().map(decode));
    }
    std::thread::scope(|scope| {
        let start_worker = |first| {
            let (sender, receiver) = mpsc::sync_channel(1);
            let mut decoded = items.iter().skip(first).step_by(workers).map(&decode);
            scope.spawn(move || decoded.try_for_each(|item| sender.send(item).ok()));
            receiver
        };
        let receivers: Vec<_> = (0..workers).map(start_worker).collect();
        consume(&mut receivers.iter().cycle().map_while(|r| r.recv().ok()))
    })
}
