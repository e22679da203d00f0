// Lays out the nodes of templates/graph.html, and draws their edges. dagre places a few. Many stay in compact columns,
// which fit the screen, and there the pointer brings out one node's edges.
const MOST_SPREAD_OUT = 40;
const FEWEST_ROWS = 12;
const [NARROWEST_GAP, WIDEST_GAP] = [48, 220];

const canvas = document.querySelector(".graph");
const svg = canvas.querySelector("svg");
const [find, onlyProblems, compact] = ["find", "only-problems", "compact"].map((id) => document.getElementById(id));
const nodes = [...canvas.querySelectorAll(".node")];
const byId = new Map(nodes.map((node) => [node.dataset.id, node]));
const edges = nodes.flatMap((to) =>
  JSON.parse(to.dataset.reads).map((id) => ({
    from: byId.get(id),
    to,
    path: svg.appendChild(document.createElementNS(svg.namespaceURI, "path")),
  })),
);
const layerOf = (node) => Number(node.dataset.layer);
const hasProblem = (node) => node.matches(".bad, .warn");
let isLayoutChosen = false;

// The nodes that the tools ask for, and their neighbours.
function filter() {
  const text = find.value.trim().toLowerCase();
  const isNamed = (node) => node.querySelector("b").textContent.toLowerCase().includes(text);
  const asked = new Set(nodes.filter((node) => isNamed(node) && (hasProblem(node) || !onlyProblems.checked)));
  const touching = edges.filter(({ from, to }) => asked.has(from) || asked.has(to));
  const shown = new Set([...asked, ...touching.flatMap(({ from, to }) => [from, to])]);
  for (const node of nodes) {
    node.hidden = !shown.has(node);
    node.classList.toggle("neighbour", !asked.has(node));
  }
  return { nodes: [...shown], edges: touching };
}

// Both layouts place the nodes, and give for each edge the level stretches by which it passes other layers.
function spreadOut(shown) {
  const widths = [];
  for (const node of shown.nodes) widths[layerOf(node)] = Math.max(widths[layerOf(node)] ?? 0, node.offsetWidth + 1);
  const room = canvas.parentElement.clientWidth - widths.reduce((sum, width) => sum + width, 8);
  const ranksep = Math.min(Math.max(room / widths.length, NARROWEST_GAP), WIDEST_GAP);
  const graph = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", ranksep, nodesep: 12, edgesep: 8, marginx: 4, marginy: 4 });
  for (const node of shown.nodes) graph.setNode(node.dataset.id, { width: widths[layerOf(node)], height: node.offsetHeight });
  for (const { from, to } of shown.edges) graph.setEdge(from.dataset.id, to.dataset.id, { minlen: layerOf(to) - layerOf(from) });
  dagre.layout(graph);
  for (const node of shown.nodes) {
    const { x, y, width, height } = graph.node(node.dataset.id);
    Object.assign(node.style, { left: `${x - width / 2}px`, top: `${y - height / 2}px`, width: `${width}px` });
  }
  Object.assign(canvas.style, { width: `${graph.graph().width}px`, height: `${graph.graph().height}px` });
  return ({ from, to }) =>
    graph
      .edge(from.dataset.id, to.dataset.id)
      .points.slice(1, -1)
      .filter((_, place) => place % 2) // The others lie between two layers.
      .map(({ x, y }, place) => {
        const reach = (widths[layerOf(from) + 1 + place] ?? 0) / 2;
        return { left: x - reach, right: x + reach, y };
      });
}

function inColumns() {
  const layers = [...canvas.querySelectorAll(".layer")];
  const sizes = layers.map((layer) => layer.querySelectorAll(".node:not([hidden])").length);
  for (let rows = FEWEST_ROWS; ; rows += 2) {
    // A layer's columns are of one length.
    layers.forEach((layer, place) => layer.style.setProperty("--rows", Math.ceil(sizes[place] / Math.ceil(sizes[place] / rows)) || 1));
    if (canvas.offsetWidth <= canvas.parentElement.clientWidth || rows >= Math.max(...sizes)) return () => [];
  }
}

function curve({ from, to }, stretches) {
  const middle = (node) => node.offsetTop + node.offsetHeight / 2;
  let [x, y] = [from.offsetLeft + from.offsetWidth, middle(from)];
  let steps = `M${x},${y}`;
  for (const next of [...stretches, { left: to.offsetLeft - 6, right: to.offsetLeft, y: middle(to) }]) {
    const between = (x + next.left) / 2;
    steps += `C${between},${y} ${between},${next.y} ${next.left},${next.y}H${next.right}`;
    [x, y] = [next.right, next.y];
  }
  return `${steps}m-5,-3.5l5,3.5l-5,3.5`;
}

function draw() {
  const shown = filter();
  if (!isLayoutChosen) compact.checked = shown.nodes.length > MOST_SPREAD_OUT;
  canvas.classList.toggle("compact", compact.checked);
  for (const element of [canvas, ...nodes]) element.style.cssText = "";
  canvas.hidden = !shown.nodes.length;
  document.getElementById("nothing-found").hidden = !canvas.hidden;
  if (canvas.hidden) return;
  const stretchesOf = compact.checked ? inColumns() : spreadOut(shown);
  const curves = new Map(shown.edges.map((edge) => [edge, curve(edge, stretchesOf(edge))]));
  for (const edge of edges) edge.path.setAttribute("d", curves.get(edge) ?? "");
}

// Bring out all that a node reads, and all that read it, at any remove.
function follow(node) {
  const lit = new Set();
  for (const [near, far] of node ? [["to", "from"], ["from", "to"]] : []) {
    const reached = new Set([node]);
    for (const each of reached) {
      lit.add(each);
      for (const edge of edges.filter((edge) => edge[near] === each)) {
        reached.add(edge[far]);
        lit.add(edge.path);
      }
    }
  }
  canvas.classList.toggle("following", Boolean(node));
  for (const element of [...nodes, ...svg.children]) element.classList.toggle("lit", lit.has(element));
}

for (const type of ["pointerover", "focusin"]) canvas.addEventListener(type, (event) => follow(event.target.closest(".node")));
for (const type of ["pointerleave", "focusout"]) canvas.addEventListener(type, () => follow(null));
compact.addEventListener("input", () => (isLayoutChosen = true));
for (const tool of [find, onlyProblems, compact]) tool.addEventListener("input", draw);
for (const type of ["resize", "pageshow"]) addEventListener(type, draw);

draw();
const chosen = canvas.querySelector("[aria-current]");
if (chosen) canvas.parentElement.scrollLeft = chosen.offsetLeft - (canvas.parentElement.clientWidth - chosen.offsetWidth) / 2;
