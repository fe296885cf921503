use crate::guest::Guest;
use serde_json::json;
use std::path::Path;
use streamscope_mock::{cu, make, script};

#[test]
fn a_recording_has_the_state_of_its_own_gpu_and_the_needs_of_its_kernels() {
    let guest = Guest::script(|| {
        make!("cuMemAlloc_v2", 64);
        while !Path::new("read").exists() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        script::launch(script::kernel("lonely", &[], None), 0, &[]);
        cu!("cuCtxSynchronize");
    });
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recorder/guests/nvml.c");
    let mut cc = guest.command("cc -shared -fPIC -o libnvidia-ml.so.1");
    assert!(cc.arg(source).status().unwrap().success());
    guest.run("record", "", 0);

    let state = &guest.json("report")["gpu_state"];
    let means =
        ["sm_mhz", "watts", "watts_limit", "other_processes"].map(|key| &state[key]["mean"]);
    assert_eq!(json!(means), json!([1410.0, 300.0, null, 2.0]));
    assert_eq!(state["throttled_by"], "heat");

    let kernel = &guest.json("stats")["kernels"][0];
    let keys = ["registers_per_thread", "multiprocessors", "grid_too_small"];
    assert_eq!(json!(keys.map(|key| &kernel[key])), json!([40, 132, true]));
    let command = kernel["ncu"].as_str().unwrap();
    assert!(command.contains("--kernel-name lonely --launch-count 1 ./program"));
}
