// The form controls hold all the state; everything else is drawn from them.
let order, points;
const chosen = (id) => Number(byId(id).value);
const ofGroups = () => byId("kind").value === "groups";
const viewOf = (method) => (byId("scores").value === "raw" && method.raw) || method.used;
const shownMatrix = () => viewOf(study.methods[chosen("method")]).matrix;

function shownTitle() {
  const { title, raw } = study.methods[chosen("method")];
  return raw ? `${title}, ${byId("scores").selectedOptions[0].text.toLowerCase()}` : title;
}

function showPair() {
  const [a, b] = [chosen("first"), chosen("second")];
  const [rows, columns] = [a, b].map((one) => (ofGroups() ? membersOf(one) : [one]));
  markPicked(rows, columns, order, points);
  describePair({ ofGroups: ofGroups(), a, b, rows, columns }, viewOf);
  const matrix = shownMatrix();
  const score = ofGroups() ? mean(scoresBetween(matrix, rows, columns)) : cellsOf(matrix)[a * size + b];
  byId("score").hidden = Number.isNaN(score);
  byId("score").textContent = `${shownTitle()}: ${written(matrix, score)}`;
}

function showPlots() {
  const method = study.methods[chosen("method")];
  const byGroup = [...everyone].sort((i, j) => study.groupOf[i] - study.groupOf[j]);
  order = byId("order").value === "groups" ? byGroup : study.leafOrder;
  byId("scores").disabled = !method.raw;
  if (!method.raw) byId("scores").value = "used";
  for (const caption of document.querySelectorAll(".shown")) caption.textContent = shownTitle();
  drawHeatmap(shownMatrix(), order);
  points = drawMap(viewOf(method));
  showPair();
}

function pick(a, b) {
  listItems(a, b);
  showPair();
}
const itemOf = (member) => (ofGroups() ? study.groupOf[member] : member);

// Each list holds what the search finds, and its own choice. A member is also found by its group.
function listItems(a, b) {
  const groups = study.groups.map((group) => group.name);
  const names = ofGroups() ? groups : study.names;
  const words = byId("search").value.toLowerCase().match(/\S+/g) ?? [];
  const found = names
    .map((name, i) => (ofGroups() ? name : `${name} ${groups[study.groupOf[i]]}`).toLowerCase())
    .map((text) => words.every((word) => text.includes(word)));
  byId("found").value = words.length ? `finds ${found.filter(Boolean).length} of ${names.length}` : "";
  for (const [id, choice] of Object.entries({ first: a, second: b })) {
    const options = names.map((name, value) => html("option", { value }, name));
    byId(id).replaceChildren(...options.filter((_, i) => found[i] || i === choice));
    byId(id).value = choice;
  }
}

function listFirstPair() {
  const others = everyone.filter((i) => comparable(0, i) && itemOf(i) !== itemOf(0));
  listItems(0, itemOf(others[0] ?? 1));
}

function showTooltip({ clientX, clientY }, text) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !text;
  tooltip.textContent = text;
  const room = document.documentElement.clientWidth - tooltip.offsetWidth - 4;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + 14, room))}px`;
  tooltip.style.top = `${clientY - tooltip.offsetHeight - 10}px`;
}

function cellTooltip([i, j]) {
  if (i === j) return study.names[i];
  const pair = `${study.names[i]} ${shownMatrix().symmetric ? "and" : "→"} ${study.names[j]}`;
  return `${pair}\n${cellText(shownMatrix(), i, j)}${comparable(i, j) ? "" : " (not independent)"}`;
}

byId("heatmap").onpointermove = (event) => {
  const pair = cellAt(event, order);
  showTooltip(event, pair && cellTooltip(pair));
};
byId("heatmap").onclick = (event) => {
  const pair = cellAt(event, order);
  if (pair) pick(...pair.map(itemOf));
};
byId("heatmap").onkeydown = (event) => {
  const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
  if (!steps[event.key]) return;
  event.preventDefault();
  const items = [...new Set(order.map(itemOf))];
  const moved = (id, step) => items[items.indexOf(chosen(id)) + step] ?? chosen(id);
  pick(moved("first", steps[event.key][0]), moved("second", steps[event.key][1]));
};
byId("map").onpointermove = (event) => {
  const i = memberAt(event, points);
  showTooltip(event, i === null ? "" : `${study.names[i]}\n${study.groups[study.groupOf[i]].name}`);
};
byId("map").onclick = (event) => {
  const i = memberAt(event, points);
  if (i !== null) pick(chosen("second"), itemOf(i));
};
for (const id of ["heatmap", "map"]) byId(id).onpointerleave = () => (byId("tooltip").hidden = true);
for (const id of ["method", "scores", "order"]) byId(id).onchange = showPlots;
for (const id of ["first", "second"]) byId(id).onchange = showPair;
matchMedia("(max-width: 30rem)").onchange = showPlots; // The type changes size.
byId("search").oninput = () => listItems(chosen("first"), chosen("second"));
byId("kind").onchange = () => {
  listFirstPair();
  showPair();
};
listFirstPair();
showPlots();
