// What makes two members, or two groups, alike or different. A column is [title, text of a method].
const percent = (share) => `${Math.round(100 * share)}%`;

function memberColumns(a, b) {
  const directions = (matrix, text) =>
    matrix.symmetric ? text(a, b) : `→ ${text(a, b)}\n← ${text(b, a)}`;
  const score = (view) => view && directions(view.matrix, (i, j) => cellText(view.matrix, i, j));
  const interval = (ends) =>
    ends && directions(ends[0], (i, j) => ends.map((end) => cellText(end, i, j)).join(" to "));
  return [
    ["Raw", (method) => method.facet && score(method.raw ?? method.used)],
    ["Corrected", (method) => method.raw && score(method.used)],
    ["95% over stimuli", (method) => interval(method.interval)],
    ["Reliability of each", ({ reliability: of }) => of && `${of[a]}, ${of[b]}`],
    ["Fused", (method) => !method.facet && score(method.used)],
  ];
}

function groupColumns(a, b, viewOf) {
  const average = (first, second) => (method) => {
    const { matrix } = viewOf(method);
    return written(matrix, mean(scoresBetween(matrix, membersOf(first), membersOf(second))));
  };
  const count = study.groups.length;
  const [i, j] = [Math.min(a, b), Math.max(a, b)];
  const test = (field) => (method) =>
    i !== j && method.tests[i * count - (i * (i + 1)) / 2 + j - i - 1][field];
  return [
    ["Within the first", average(a, a)],
    ["Within the second", average(b, b)],
    ["Between", average(a, b)],
    ["d′", test(0)],
    ["AUC", test(1)],
    ["p", test(2)],
  ];
}

function facetSentence(names, ranks) {
  if (Number.isNaN(ranks[0])) {
    return `${names} are not independent, so their scores count in no statistic.`;
  }
  const facets = [...new Set(study.methods.map((method) => method.facet))].filter(Boolean);
  const ranked = facets
    .map((facet) => [facet, mean(ranks.filter((_, m) => study.methods[m].facet === facet))])
    .sort((x, y) => y[1] - x[1])
    .map(([facet, rank], i) => `${percent(rank)}${i ? "" : " of all pairs of members"} in ${facet}`);
  return `${names} are more alike than ${new Intl.ListFormat("en-GB").format(ranked)}.`;
}

function describePair({ ofGroups, a, b, rows, columns }, viewOf) {
  const name = (i) => (ofGroups ? study.groups[i].name : study.names[i]);
  byId("pair").hidden = !ofGroups && a === b;
  if (byId("pair").hidden) return (byId("facets").textContent = "Choose two different members.");

  const ranks = study.methods.map((method) => {
    const { matrix } = viewOf(method);
    return rankOf(matrix, mean(scoresBetween(matrix, rows, columns)));
  });
  const names = a === b ? `The members of ${name(a)}` : `${name(a)} and ${name(b)}`;
  const alone = a === b && rows.length === 1;
  byId("facets").textContent = alone ? `${name(a)} has one member.` : facetSentence(names, ranks);

  const shown = (ofGroups ? groupColumns(a, b, viewOf) : memberColumns(a, b))
    .map(([title, text]) => [title, study.methods.map((method) => text(method) || "")])
    .filter(([, texts]) => texts.some(Boolean));
  const bar = (rank) => html("span", { class: "rank", style: `--rank: ${percent(rank)}` });
  const heading = (title, attributes = {}) => html("th", { scope: "col", ...attributes }, title);
  const words = { class: "words" };
  const titles = [heading("Method"), heading("Facet", words), heading("More alike than", words)];
  const lines = study.methods.map((method, m) =>
    html(
      "tr",
      m === study.recommended ? { class: "recommended" } : {},
      html("th", { scope: "row" }, method.title),
      html("td", words, method.facet ?? "all"),
      html("td", words, ...(Number.isNaN(ranks[m]) ? ["–"] : [bar(ranks[m]), percent(ranks[m])])),
      ...shown.map(([, texts]) => html("td", {}, texts[m])),
    ),
  );
  byId("pair").replaceChildren(
    html("thead", {}, html("tr", {}, ...titles, ...shown.map(([title]) => heading(title)))),
    html("tbody", {}, ...lines),
  );
}
