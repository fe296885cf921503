//! Contexts, events and graphs.

use super::*;

fn kernel_node(graph: u64, kernel: u64, mut argument: u64, after: Option<(u64, u32)>) -> u64 {
    let (mut node, mut edge) = (blank::<CUgraphNodeParams>(), blank::<CUgraphEdgeData>());
    let mut values = [(&raw mut argument).cast::<c_void>()];
    node.__bindgen_anon_1.kernel = CUDA_KERNEL_NODE_PARAMS_v3 {
        func: kernel as _,
        kernelParams: values.as_mut_ptr(),
        ..blank()
    };
    let (source, port) = after.unwrap_or_default();
    edge.from_port = port as u8;
    make!(
        "cuGraphAddNode_v2",
        graph,
        &raw const source,
        &raw const edge,
        after.is_some(),
        &raw mut node
    )
}

#[test]
fn a_primary_context_syncs_the_green_one_that_was_made_current() {
    let guest = Guest::script(|| {
        let (primary, buffer) = (make!("cuCtxGetCurrent"), make!("cuMemAlloc_v2", BYTES));
        cu!(
            "cuCtxSetCurrent",
            make!("cuCtxFromGreenCtx", make!("cuGreenCtxCreate"))
        );
        fill(buffer, new_stream());
        cu!("cuCtxSetCurrent", primary);
        if !is_bug() {
            cu!("cuCtxSynchronize");
        }
        fill(buffer, new_stream());
    });
    tells_bug_from_fix(&guest, "error race");
}

#[test]
fn a_launch_completion_event_orders_only_what_its_kernel_follows() {
    let guest = Guest::script(|| {
        let ([produce, consume], [first, second]) = (kernels(), [(); 2].map(|()| new_stream()));
        let [early, mut late] = [(); 2].map(|()| make!("cuMemAlloc_v2", BYTES));
        let (event, mut attribute) = (make!("cuEventCreate"), blank::<CUlaunchAttribute>());
        attribute.id = CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT;
        attribute.value.launchCompletionEvent.event = event as _;
        let config = CUlaunchConfig {
            hStream: first as _,
            attrs: &mut attribute,
            numAttrs: 1,
            ..blank()
        };
        fill(early, first);
        cu!(
            "cuLaunchKernelEx",
            &raw const config,
            produce,
            [&raw mut late].as_ptr()
        );
        cu!("cuStreamWaitEvent", second, event);
        script::launch(consume, second, &[if is_bug() { late } else { early }]);
    });
    tells_bug_from_fix(&guest, INFERRED_RACE);
}

#[test]
fn so_does_the_launch_order_port_of_a_graph() {
    let guest = Guest::script(|| {
        let ([produce, consume], graph) = (kernels(), make!("cuGraphCreate"));
        let [early, late] = [(); 2].map(|()| make!("cuMemAlloc_v2", BYTES));
        let first = kernel_node(graph, produce, early, None);
        let second = kernel_node(graph, produce, late, Some((first, 0)));
        let on_start = Some((second, CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER));
        kernel_node(
            graph,
            consume,
            if is_bug() { late } else { early },
            on_start,
        );
        cu!(
            "cuGraphLaunch",
            make!("cuGraphInstantiateWithFlags", graph),
            0
        );
    });
    tells_bug_from_fix(&guest, INFERRED_RACE);
}

#[test]
fn a_conditional_body_races_if_it_ran() {
    unsafe extern "C" fn write(arguments: *const u64) {
        // SAFETY: the kernel has one argument.
        script::mark(unsafe { *arguments }, BYTES, 1);
    }
    let guest = Guest::script(|| {
        let (graph, mut node) = (make!("cuGraphCreate"), blank::<CUgraphNodeParams>());
        let buffers = [(); 2].map(|()| make!("cuMemAlloc_v2", BYTES));
        node.type_ = CU_GRAPH_NODE_TYPE_CONDITIONAL;
        node.__bindgen_anon_1.conditional.size = 2;
        make!("cuGraphAddNode_v2", graph, 0, 0, 0, &raw mut node);
        for (index, name) in ["_Z5takenPi", "_Z7skippedPi"].into_iter().enumerate() {
            // SAFETY: the driver has given the node two bodies.
            let body = unsafe { *node.__bindgen_anon_1.conditional.phGraph_out.add(index) };
            kernel_node(
                body as u64,
                script::kernel(name, &[8], Some(write)),
                buffers[index],
                None,
            );
        }
        cu!(
            "cuGraphLaunch",
            make!("cuGraphInstantiateWithFlags", graph),
            new_stream()
        );
        fill(buffers[usize::from(!is_bug())], new_stream());
        cu!("cuCtxSynchronize");
    });
    guest.run("check", "bug", 1);
    assert_eq!(guest.hazards(), ["error race"]);
    guest.run("check", "fixed", 0);
    assert_eq!(guest.hazards(), [""; 0]);
    let report = guest.run("record", "fixed", 0).stderr;
    assert!(!String::from_utf8_lossy(&report).contains("spans are missing"));
}

#[test]
fn a_host_node_that_is_read_back_can_be_given_other_data() {
    unsafe extern "C" fn count(runs: *mut c_void) {
        // SAFETY: the data is a counter that outlives the launch.
        unsafe { *runs.cast::<u32>() += 1 };
    }
    let guest = Guest::script(|| {
        let (graph, mut runs) = (make!("cuGraphCreate"), [0u32; 2]);
        let host = CUDA_HOST_NODE_PARAMS {
            fn_: Some(count),
            userData: (&raw mut runs[0]).cast(),
        };
        let node = make!("cuGraphAddHostNode", graph, 0, 0, &raw const host);
        let (mut plain, mut any) = (
            blank::<CUDA_HOST_NODE_PARAMS>(),
            blank::<CUgraphNodeParams>(),
        );
        cu!("cuGraphHostNodeGetParams", node, &raw mut plain);
        assert_eq!(plain.userData, host.userData);
        cu!("cuGraphNodeGetParams", node, &raw mut any);
        any.__bindgen_anon_1.host.userData = (&raw mut runs[1]).cast();
        cu!("cuGraphNodeSetParams", node, &raw mut any);
        cu!(
            "cuGraphLaunch",
            make!("cuGraphInstantiateWithFlags", graph),
            0
        );
        cu!("cuCtxSynchronize");
        assert_eq!(runs, [0, 1]);
    });
    guest.run("record", "", 0);
}
