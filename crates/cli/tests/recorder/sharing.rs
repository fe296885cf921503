//! A second profiler in the program, as `torch.profiler` is.

use crate::guest::Guest;

#[test]
fn both_tools_get_their_kernels_under_record_and_check_turns_it_away() {
    let guest = Guest::c("profiler.c");
    // The same code, under the name by which the recorder knows PyTorch.
    let package = env!("CARGO_MANIFEST_DIR");
    let mut library = guest.command("cc -shared -fPIC -o libtorch_cpu.so -I");
    library.args(
        ["../mock", "tests/recorder/guests/profiler.c"].map(|path| format!("{package}/{path}")),
    );
    let built = library.args(["-L.", "-l:libcuda.so.1"]).status();
    assert!(built.unwrap().success());
    let linked = guest
        .command("cc -o program -L. -ltorch_cpu -Wl,-rpath-link,.")
        .status();
    assert!(linked.unwrap().success());

    assert_eq!(guest.run("record --light", "", 0).stdout, b"2\n8\n");
    let coverage = &guest.json("report")["coverage"];
    assert_eq!(
        [&coverage["kernels"], &coverage["untimed_operations"]],
        [15, 0]
    );
    assert_eq!(guest.run("check", "", 0).stdout, b"refused\nrefused\n");
}
