// This draws the source of each function, with the largest stretches that did not run first.

const coveredFunctions = JSON.parse(byId("coverage-data").textContent).flatMap(file => {
  file.lines = file.source.split("\n");
  file.errorLines = new Set(file.error_lines);
  return (file.functions ?? []).map(({name, first, last, calls}) => {
    const numbers = file.lines.slice(first - 1, last).map((_, offset) => first + offset);
    const counts = numbers.map(number => file.counts[number]).filter(Number.isFinite);
    return {file, name, first, calls, numbers, all: counts.length, missed: counts.filter(count => !count).length};
  });
}).sort((a, b) => b.missed - a.missed);

function drawSource({file, numbers}) {
  return element("pre", {className: "source", tabIndex: 0}, numbers.map(number => {
    const runs = file.counts[number] ?? null;
    return element("div", {className: runs === null ? "" : runs ? "pass" : "fail"}, span("gutter", `${number}`),
      span("gutter", `${runs ?? ""}`), span("gutter path", file.errorLines.has(number) && "E"), file.lines[number - 1]);
  }));
}

function drawFunction(shown) {
  const {file, name, first, calls, all, missed} = shown;
  const state = !missed ? "all reached" : calls ? `${missed} of ${count(all, "line")} not reached` : `${count(all, "line")}, never called`;
  const card = element("details", {className: "card result"}, element("summary", {}, span("line",
    element("strong", {}, name), span("verdict " + (!missed ? "pass" : calls ? "deviation" : "fail"), state), span("quiet end", `${file.path}:${first}`))));
  card.addEventListener("toggle", () => card.childElementCount === 1 && card.append(drawSource(shown)));
  return card;
}

const functionFilters = byId("function-filters");

function drawFunctions() {
  const module = functionFilters.elements.module.value, text = functionFilters.elements.text.value.trim().toLowerCase();
  const shown = coveredFunctions.filter(({file, name}) => (!module || file.module === module) && `${file.path}:${name}`.toLowerCase().includes(text));
  const list = element("div");
  byId("function-list").replaceChildren(element("p", {className: "quiet"}, count(shown.length, "function")), list, ...growing(list, shown, 25, drawFunction));
}

functionFilters.oninput = drawFunctions;
functionFilters.onsubmit = event => event.preventDefault();
drawFunctions();
