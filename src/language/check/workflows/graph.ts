/** The starts, and all that `next` leads to from them. */
export function reachable<Node>(starts: Iterable<Node>, next: (node: Node) => Iterable<Node>): Set<Node> {
  const found = new Set(starts);
  // Iterating over a set also visits what is added to it meanwhile.
  for (const node of found) for (const neighbour of next(node)) found.add(neighbour);
  return found;
}

/** Edges without which the graph has no cycle. The search keeps its own stack, as chains can be very long. */
export function cycleEdges<Node, Edge extends { to: Node }>(
  nodes: Iterable<Node>,
  edgesOf: (node: Node) => Edge[],
): Edge[] {
  const closing: Edge[] = [];
  const state = new Map<Node, "open" | "done">();
  const stack: { node: Node; edges: Iterator<Edge, undefined> }[] = [];
  const enter = (node: Node): void => {
    if (state.has(node)) return;
    state.set(node, "open");
    stack.push({ node, edges: edgesOf(node).values() });
  };

  for (const start of nodes) {
    enter(start);
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const edge = top.edges.next().value;
      if (!edge) {
        state.set(top.node, "done");
        stack.pop();
      } else if (state.get(edge.to) === "open") {
        closing.push(edge);
      } else {
        enter(edge.to);
      }
    }
  }
  return closing;
}
