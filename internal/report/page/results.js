// This draws the results: the matrix, the failures, and the specs of a cell.

const firstRules = 200, firstResults = 25;
const worstFirst = ["fail", "error", "deviation", "skipped", "pass", "unsupported"];

const data = JSON.parse(byId("data").textContent);
const [rules, specs, stacks, columns] = [data.rules, data.specs, data.stacks, data.columns].map(list => list.items);
for (const spec of specs) spec.rule = rules[spec.rule];
for (const column of columns) column.stack = stacks[column.stack];
for (const result of data.results) {
  result.spec = specs[result.spec];
  result.column = columns[result.column];
  result.details = data.details.items[result.details];
}

const isBad = result => result.verdict === "fail" || result.verdict === "error";
const distinct = items => [...new Set(items)];

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Results.

function drawEvidence(result, withRule) {
  const {spec, details, column} = result;
  const list = element("dl");
  const add = (name, value) => value && list.append(element("dt", {}, name), element("dd", {className: "lines"}, value));
  const block = (text, className = "") => text && element("pre", {className, tabIndex: 0}, text);
  const checks = details.checks ?? [];
  add("Rule", withRule && spec.rule.statement);
  add("Reason", details.reason);
  for (const check of checks.filter(check => check.verdict !== "pass")) {
    add("Check", `${check.name} (${check.kind})\nexpected: ${check.expected ?? ""}\nobserved: ${check.observed ?? ""}${check.known ? "\nknown: " + check.known : ""}`);
  }
  const held = distinct(checks.filter(check => check.verdict === "pass").map(check => `${check.name} (${check.kind})`));
  add("Held", held.length && element("details", {}, element("summary", {}, count(held.length, "check")), held.join("\n")));
  add("Findings", details.findings?.join("\n"));
  const proves = spec.decidedBy === "reference" ? "Reference code in the plugin decides this spec, so it says nothing of the driver."
    : `${column.stack.proves} The ${spec.decidedBy} decides this spec.`;
  add("Evidence", `${proves} It took ${result.ms} ms.`);
  add("At", details.location);
  add("Ops", block(details.ops, "ops"));
  if (isBad(result)) add("Kernel log", block(details.kernelLog, "kernel-log") || "(nothing)");
  add("Rerun", block(details.rerun, "command"));
  add("Files", details.files?.map(file => element("a", {className: "file", href: file.href}, file.name)));
  return list;
}

function drawResult(result, open, withRule) {
  const {spec, details, column} = result;
  const where = `${column.stack.name}, fault ${column.fault}${result.round ? ", round " + result.round : ""}`;
  const card = element("details", {className: "card result"}, element("summary", {},
    span("line", span("verdict " + result.verdict, result.verdict), element("strong", {}, spec.rule.id), span("", spec.name), span("quiet end", where)),
    details.reason && span("quiet reason", details.reason.split("\n", 1)[0])));
  const fill = () => card.childElementCount === 1 && card.append(drawEvidence(result, withRule));
  card.firstChild.onclick = fill;
  card.addEventListener("toggle", () => {
    fill();
    // The last ops are those that failed.
    card.querySelector(".ops")?.scrollTo(0, 1e9);
  });
  if (open) {
    fill();
    card.open = true;
  }
  return card;
}

function drawResults(parent, results, {openFirst, withRule}) {
  const list = element("div");
  parent.replaceChildren(list, ...growing(list, results, firstResults, (result, place) => drawResult(result, openFirst && place === 0, withRule)));
}

function showResults(title, results, rule) {
  const sorted = worstFirst.flatMap(verdict => results.filter(result => result.verdict === verdict));
  const list = byId("dialog-list"), dialog = list.parentElement;
  byId("dialog-title").textContent = title;
  drawResults(list, sorted, {openFirst: sorted.length === 1 || isBad(sorted[0]), withRule: !rule});
  if (rule) list.prepend(element("p", {}, rule.statement), element("p", {className: "quiet"}, rule.source && "Source: " + rule.source));
  dialog.showModal();
  dialog.scrollTo(0, 0);
}

// The matrix.

function drawCell(rule, column, results) {
  const byVerdict = groupBy(results, result => result.verdict);
  const present = worstFirst.filter(verdict => byVerdict.has(verdict));
  const worst = byVerdict.get(present[0]).length;
  const name = `${rule.id}, ${column.stack.name}, fault ${column.fault}`;
  const counts = present.map(verdict => `${byVerdict.get(verdict).length} ${verdict}`).join(", ");
  return element("button", {
    className: "cell " + present[0], tabIndex: -1, title: counts, ariaLabel: `${name}: ${counts}`,
    onclick: () => showResults(name, results, rule),
  }, worst === results.length ? `${worst}` : `${worst}/${results.length}`);
}

function drawHead(byStack) {
  const corner = [element("th", {className: "rule", rowSpan: 2, scope: "col"}, "Rule"), element("td", {className: "statement", rowSpan: 2})];
  const names = [...byStack].map(([stack, own]) => element("th", {className: "stack-name first", scope: "colgroup", colSpan: own.length, title: stack.whole},
    stack.name, span("quiet", ["evidence: " + stack.evidence, stack.kernel, stack.defect && "with a defect"].filter(Boolean).join(", "))));
  const faults = [...byStack.values()].flatMap(own => own.map((column, place) => element("th", {className: place ? "fault" : "fault first", scope: "col"}, column.fault)));
  return element("thead", {}, element("tr", {}, corner, names), element("tr", {}, faults));
}

// drawTable has the results of one command: a sweep shares no column with a run.
function drawTable(results) {
  const used = new Set(results.map(result => result.column));
  const byStack = groupBy(columns.filter(column => used.has(column)), column => column.stack);
  const byRule = groupBy(results, result => result.spec.rule);
  const suites = distinct(rules.map(rule => rule.suite)), numerically = new Intl.Collator("en", {numeric: true});
  const rows = [...byRule.keys()].sort((a, b) => suites.indexOf(a.suite) - suites.indexOf(b.suite) || numerically.compare(a.id, b.id));
  const drawRow = (rule, place) => {
    const byColumn = groupBy(byRule.get(rule), result => result.column);
    const cells = [...byStack.values()].flatMap(own => own.map((column, place) =>
      element("td", {className: place ? "results" : "results first"}, byColumn.has(column) && drawCell(rule, column, byColumn.get(column)))));
    const row = element("tr", {}, element("th", {className: "rule", scope: "row"}, rule.id), element("td", {className: "statement", title: rule.statement}, span("", rule.statement)), cells);
    if (rule.suite === rows[place - 1]?.suite) return [row];
    return [element("tr", {className: "suite"}, element("th", {colSpan: 2 + used.size, scope: "rowgroup"}, span("", rule.suite))), row];
  };
  const body = element("tbody", {onkeydown: moveBetweenCells});
  const more = growing(body, rows, firstRules, drawRow);
  body.querySelector(".cell").tabIndex = 0;
  return [element("div", {className: "matrix scroll"}, element("table", {}, drawHead(byStack), body)), ...more];
}

// A table is one stop for the tab key.
function moveBetweenCells(event) {
  const [down, right] = {ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1]}[event.key] ?? [];
  if (down === undefined || event.altKey) return;
  event.preventDefault();
  const body = event.currentTarget, from = event.target.closest("td");
  let row = from.parentElement.sectionRowIndex, column = from.cellIndex;
  while (body.rows[row += down] && (column += right) >= 0 && column < from.parentElement.cells.length) {
    const cell = body.rows[row].cells[column]?.querySelector(".cell");
    if (cell) {
      body.querySelector('.cell[tabindex="0"]').tabIndex = -1;
      cell.tabIndex = 0;
      return cell.focus();
    }
  }
}

// The filters.

const form = byId("filters");
const facets = {
  verdict: result => result.verdict,
  suite: result => result.spec.rule.suite,
  plugin: result => result.column.stack.plugin,
  evidence: result => result.column.stack.evidence,
  fault: result => result.column.fault,
  decidedBy: result => result.spec.decidedBy,
};

function textOf({spec, details}) {
  spec.text ??= `${spec.rule.id} ${spec.name}\n${spec.rule.statement}`.toLowerCase();
  details.text ??= [details.reason, details.findings, details.checks?.map(check => check.name), details.ops, details.kernelLog].flat().join("\n").toLowerCase();
  return [spec.text, details.text];
}

function filtered() {
  let results = data.results;
  for (const [name, valueOf] of Object.entries(facets)) {
    const wanted = form.elements[name].value;
    if (wanted) results = results.filter(result => valueOf(result) === wanted);
  }
  const text = form.elements.text.value.trim().toLowerCase();
  // SRQ-1 means that rule, and not SRQ-10 too.
  if (rules.some(rule => rule.id.toLowerCase() === text)) return results.filter(result => result.spec.rule.id.toLowerCase() === text);
  return text ? results.filter(result => textOf(result).some(own => own.includes(text))) : results;
}

function draw() {
  const results = filtered(), bad = results.filter(isBad), all = results.length === data.results.length;
  byId("shown").textContent = (all ? "" : `${results.length.toLocaleString("en")} of `) + count(data.results.length, "result");
  const tables = [...groupBy(results, result => result.spec.rule.command).values()].flatMap(drawTable);
  byId("matrix").replaceChildren(...tables.length ? tables : [element("p", {className: "card"}, "No result passes the filters.")]);
  drawResults(byId("failure-list"), bad, {openFirst: true, withRule: true});
  byId("failure-list").prepend(element("p", {className: bad.length ? "quiet" : "card"}, (bad.length ? count(bad.length, "result") : "None") + (all ? "." : " under the filters above.")));
}

for (const [name, valueOf] of Object.entries(facets)) {
  const select = form.elements[name];
  if (select.length === 1) select.append(...distinct(data.results.map(valueOf)).filter(Boolean).map(value => new Option(value, value)));
}
form.oninput = draw;
form.onsubmit = event => event.preventDefault();
form.onreset = () => {
  // The event comes before the fields are cleared.
  for (const field of form.querySelectorAll("select, input")) field.value = "";
  draw();
};
for (const button of document.querySelectorAll("[data-results]")) {
  const results = () => button.dataset.results.split(" ").map(place => data.results[place]);
  button.onclick = () => showResults(button.previousElementSibling.textContent.split("\n", 1)[0], results());
}
// A browser that goes back to the page puts the filters back after this script has run.
addEventListener("pageshow", () => [...new FormData(form).values()].some(Boolean) && draw());
draw();
