use crate::recording::*;
use streamscope_trace::WorkKind;
use streamscope_trace::load::LoadError;

const LAUNCH: Action = Action::LaunchGraph {
    executable: 1,
    stream: 1,
};

fn instantiate(r: &mut Recording, nodes: Vec<Node>, auto_free: bool) {
    r.call(Action::InstantiateGraph {
        executable: 1,
        nodes,
        auto_free,
    });
}

#[test]
fn each_launch_has_the_nodes_as_last_updated_with_their_own_spans() {
    let mut r = Recording::new();
    let nodes = vec![
        node(r.kernel("a", &[]), &[], 11),
        node(r.kernel("b", &[]), &[0], 12),
    ];
    instantiate(&mut r, nodes, false);
    let first = r.call(LAUNCH);
    let update = NodeUpdate {
        position: 1,
        work: r.kernel("c", &[]),
        stack: 0,
    };
    r.call(Action::UpdateGraph {
        executable: 1,
        nodes: vec![update],
    });
    let second = r.call(LAUNCH);
    r.call(Action::DestroyGraph { executable: 1 });
    r.span(SpanKind::Kernel, second, 11, 700, 800);
    r.span(SpanKind::Kernel, first, 12, 500, 600);
    r.span(SpanKind::Kernel, first, 0, 1, 2);
    let trace = r.load();
    assert_eq!(op_names(&trace), ["a", "b", "a", "c"]);
    assert_eq!(
        times(&trace),
        [None, Some((500, 600)), Some((700, 800)), None]
    );
    assert_eq!(
        trace.graph_launches[0].executable,
        trace.graph_launches[1].executable
    );
}

#[test]
fn a_host_node_runs_once_for_each_launch_in_order() {
    let mut r = Recording::new();
    let work = Work::HostFunction {
        token: 4,
        function: 0,
        user_data: 0,
    };
    instantiate(&mut r, vec![node(work, &[], 0)], false);
    r.call(LAUNCH);
    r.call(LAUNCH);
    (0..2).for_each(|_| r.run_host_function(4));
    assert_eq!(times(&r.load()), [Some((300, 400)), Some((500, 600))]);
}

#[test]
fn an_allocation_node_allocates_anew_in_each_launch() {
    let mut r = Recording::new();
    let alloc = node(
        Work::Alloc {
            address: BUFFER,
            bytes: 64,
            on_host: false,
        },
        &[],
        0,
    );
    let nodes = vec![alloc, node(r.kernel("_Z1kPf", &[BUFFER]), &[0], 0)];
    instantiate(&mut r, nodes, true);
    r.call(LAUNCH);
    r.call(LAUNCH);
    let trace = r.load();
    assert_eq!(trace.work(2.into()).kind, WorkKind::Alloc(1.into()));
    assert_eq!(trace.accesses_of(1.into()).len(), 1);
    assert!(
        trace
            .allocations
            .iter()
            .map(|a| a.freed.map(|at| at.time_ns))
            .eq([Some(200), None])
    );
}

#[test]
fn an_unknown_graph_is_opaque_and_an_empty_one_keeps_its_place() {
    let mut r = Recording::new();
    r.call(LAUNCH);
    instantiate(&mut r, Vec::new(), false);
    r.call(LAUNCH);
    let trace = r.load();
    assert!(
        trace
            .ops
            .keys()
            .map(|op| &trace.work(op).kind)
            .eq(&[WorkKind::Opaque, WorkKind::Empty])
    );
}

#[test]
fn launches_that_expand_past_the_limit_are_refused() {
    let mut r = Recording::new();
    instantiate(&mut r, vec![node(Work::Empty, &[], 0); 20_000], false);
    for _ in 0..2_000 {
        r.call(LAUNCH);
    }
    let error = streamscope_trace::load::load(&r.bytes()).unwrap_err();
    assert!(matches!(error, LoadError::TooManyGraphOps { .. }));
}
