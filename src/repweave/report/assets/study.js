// The study's numbers, and what the explorer needs to know about them.
const study = JSON.parse(document.getElementById("study").textContent);
const size = study.names.length;
const everyone = study.names.map((_, i) => i);
const MISSING = -32768;

const comparable = (i, j) => study.kinOf[i] !== study.kinOf[j];

const membersOf = (group) => everyone.filter((i) => study.groupOf[i] === group);

// A packed matrix as a flat array of its cells, unpacked when first needed.
function cellsOf(matrix) {
  if (matrix.unpacked) return matrix.unpacked;
  const bytes = atob(matrix.cells);
  const cells = new Float64Array(size * size).fill(NaN);
  const unit = 10 ** matrix.digits;
  for (let i = 0, at = 0; i < size; i++) {
    for (let j = matrix.symmetric ? i : 0; j < size; j++) {
      if (i === j) continue;
      const count = ((bytes.charCodeAt(at++) | (bytes.charCodeAt(at++) << 8)) << 16) >> 16;
      cells[i * size + j] = count === MISSING ? NaN : count / unit;
      if (matrix.symmetric) cells[j * size + i] = cells[i * size + j];
    }
  }
  return (matrix.unpacked = cells);
}

// The scores of the comparable pairs between two lists of members, both directions averaged.
function scoresBetween(matrix, rows, columns) {
  const cells = cellsOf(matrix);
  const scores = [];
  for (const i of rows) {
    for (const j of columns) {
      if (comparable(i, j)) scores.push((cells[i * size + j] + cells[j * size + i]) / 2);
    }
  }
  return scores;
}

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

// The share of all comparable pairs that score lower; ties count half.
function rankOf(matrix, score) {
  matrix.scores ??= Float64Array.from(scoresBetween(matrix, everyone, everyone));
  let lower = 0;
  for (const other of matrix.scores) lower += (Math.sign(score - other) + 1) / 2;
  return lower / matrix.scores.length;
}

const written = (matrix, value) =>
  Number.isNaN(value) ? "–" : value.toFixed(Math.max(matrix.digits, 0)).replace("-", "−");

const cellText = (matrix, i, j) => written(matrix, cellsOf(matrix)[i * size + j]);

// Strings among the children become text nodes, so no name is ever read as markup.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
