//! A cycle is legal only through a lag, and only among tasks with a schedule.

use petgraph::{
    algo::{astar, kosaraju_scc},
    graph::{DiGraph, NodeIndex},
};

use crate::{Edge, Graph, Mistake, Place};

pub fn check(graph: &Graph) -> Result<(), Mistake> {
    if let Some(cycle) = find(graph, |edge| !edge.is_lagged(), |_| true) {
        return Err(describe(graph, &cycle, "these tasks wait for each other"));
    }
    if let Some(cycle) = find(graph, |_| true, |task| graph.timing(task).is_none()) {
        let name = &graph.task(cycle[0]).name;
        return Err(describe(graph, &cycle, &format!("`{name}` needs a `schedule` to be part of this")));
    }
    Ok(())
}

/// The shortest cycle along `followed` edges through the first task that is `suspect`, which starts and ends it.
fn find(graph: &Graph, followed: impl Fn(&Edge) -> bool, suspect: impl Fn(usize) -> bool) -> Option<Vec<usize>> {
    let followed = &followed;
    let parents = |task: usize| graph.parents(task).iter().filter(move |edge| followed(edge)).map(Edge::parent);
    let edges = || (0..graph.len()).flat_map(|task| parents(task).map(move |parent| (task as u32, parent as u32)));
    // Most files define parents first, which rules out a cycle.
    if edges().all(|(task, parent)| parent < task) {
        return None;
    }
    let links = DiGraph::<(), ()>::from_edges(edges());
    let task = (kosaraju_scc(&links).into_iter())
        .filter(|group| group.len() > 1 || links.contains_edge(group[0], group[0]))
        .flatten()
        .map(NodeIndex::index)
        .filter(|&task| suspect(task))
        .min()?;
    let start = NodeIndex::new(task);
    let (_, path) = astar(&links, start, |node| links.contains_edge(node, start), |_| 1, |_| 0)?;
    Some(path.into_iter().map(NodeIndex::index).chain([task]).collect())
}

fn describe(graph: &Graph, cycle: &[usize], problem: &str) -> Mistake {
    const SHOWN: usize = 50;
    let mut names: Vec<String> = cycle.iter().map(|&task| graph.task(task).name.to_string()).collect();
    let position = graph.task(cycle[0]).after.iter().position(|parent| parent.task == names[1]);
    if names.len() > SHOWN + 2 {
        names.splice(SHOWN..names.len() - 1, [format!("({} more)", names.len() - SHOWN - 1)]);
    }
    Mistake {
        section: crate::Section::Tasks,
        index: cycle[0],
        place: position.map_or(Place::Name, |position| Place::Item("after", position)),
        message: format!("cycle: {problem}: {}", names.join(" -> ")),
    }
}
