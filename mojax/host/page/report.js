"use strict";
// Names come from the user, so they only ever reach the page as textContent.
const run = JSON.parse(document.getElementById("data").textContent);
const { summary } = run;
const names = summary.objectives;
const find = (selector) => document.querySelector(selector);

function add(parent, tag, attributes = {}, text = "") {
  const space = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const element = document.createElementNS(space, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function number(x, digits = 5) {
  const size = Math.abs(x);
  const notation = size && (size < 1e-4 || size >= 1e15) ? "scientific" : size >= 1e6 ? "compact" : "standard";
  return (x + 0).toLocaleString("en", { maximumSignificantDigits: digits, notation });
}

const extent = (values) => values.reduce(([a, b], x) => [Math.min(a, x), Math.max(b, x)], [Infinity, -Infinity]);
const column = (rows, k) => rows.map((row) => row[k]);
const line = (points) => "M" + points.map((point) => point.map((x) => x.toFixed(1))).join("L") + "h0";

// Maps values to pixels, and chooses round ticks.
function scale(values, from, to, leastStep = 0) {
  let [low, high] = extent(values);
  const margin = 0.04 * (high - low) || 0.1 * Math.abs(low) || 1;
  [low, high] = [low - margin, high + margin];
  const rough = Math.max((high - low) / 6, leastStep);
  const step = [1, 2, 5, 10].map((x) => x * 10 ** Math.floor(Math.log10(rough))).find((x) => x >= rough);
  const place = (x) => from + ((x - low) / (high - low)) * (to - from);
  const first = Math.ceil(low / step);
  place.ticks = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
  return place;
}

function canvas(parent, width, height, label) {
  return add(parent, "svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
}

// Draws two axes that hold `points`. Returns the picture, and a map from a point to its pixels.
function plane(parent, width, height, [xName, yName], points, leastStep) {
  const svg = canvas(parent, width, height, `${yName} against ${xName}`);
  const [left, right, top, bottom] = [72, width - 20, 8, height - 44];
  const x = scale(column(points, 0), left, right, leastStep);
  const y = scale(column(points, 1), bottom, top, leastStep);
  for (const tick of x.ticks) {
    add(svg, "path", { class: "grid", d: `M${x(tick)},${top}V${bottom}` });
    add(svg, "text", { x: x(tick), y: bottom + 16, "text-anchor": "middle" }, number(tick));
  }
  for (const tick of y.ticks) {
    add(svg, "path", { class: "grid", d: `M${left},${y(tick)}H${right}` });
    add(svg, "text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, number(tick));
  }
  const title = { class: "name", "text-anchor": "middle" };
  add(svg, "text", { ...title, x: (left + right) / 2, y: height - 6 }, xName);
  add(svg, "text", { ...title, transform: `translate(12,${(top + bottom) / 2})rotate(-90)` }, yName);
  return [svg, ([a, b]) => [x(a), y(b)]];
}

// Scatters for 2 or 3 objectives, and otherwise an axis for each. A view maps returns to a path.
function views(parent, all) {
  if (names.length === 2 || names.length === 3) {
    const [pairs, width, height] = names.length === 2 ? [[[0, 1]], 620, 420] : [[[0, 1], [0, 2], [1, 2]], 360, 320];
    return pairs.map((pair) => {
      const pick = (row) => pair.map((k) => row[k]);
      const [svg, pixels] = plane(parent, width, height, pick(names), all.map(pick));
      return { svg, kind: "dot", path: (row) => line([pixels(pick(row))]) };
    });
  }
  const width = Math.max(620, 100 * names.length);
  const svg = canvas(parent, width, 420, "returns on parallel axes");
  const across = (k) => ((k + 0.5) * width) / names.length;
  const heights = names.map((name, k) => {
    const y = scale(column(all, k), 385, 8);
    add(svg, "path", { class: "axis", d: `M${across(k)},8V385` });
    add(svg, "text", { class: "name", x: across(k), y: 408, "text-anchor": "middle" }, name);
    for (const tick of y.ticks) add(svg, "text", { x: across(k) - 5, y: y(tick) + 4, "text-anchor": "end" }, number(tick));
    return y;
  });
  return [{ svg, kind: names.length > 1 ? "strand" : "dot", path: (row) => line(row.map((x, k) => [across(k), heights[k](x)])) }];
}

function showFacts() {
  document.title = find("h1").textContent = `${summary.method} on ${summary.task}`;
  const seconds = summary.train_seconds == null ? null : summary.compile_seconds + summary.train_seconds;
  const facts = {
    Status: summary.status,
    Points: summary.points,
    Hypervolume: `${number(summary.hypervolume, 6)} from (${summary.reference_point.join(", ")})`,
    "Expected utility": number(summary.expected_utility),
    Discount: summary.return_discount,
    Steps: number(summary.steps, 3),
    Seconds: seconds && number(seconds, 3),
    Seed: summary.seed,
    Devices: `${summary.devices.length} × ${summary.devices[0].replace(/:\d+$/, "")}`,
  };
  for (const [name, value] of Object.entries(facts).filter(([, value]) => value != null)) {
    const fact = add(find("#facts"), "div");
    add(fact, "dt", {}, name);
    add(fact, "dd", {}, value);
  }
}

function showFront() {
  const exact = names.length === 2 ? run.exact : [];
  const marks = views(find("#front"), [...run.returns, ...exact]).map(({ svg, kind, path }) => {
    if (exact.length) add(svg, "path", { class: "dot exact", d: exact.map(path).join("") });
    return run.returns.map((row, i) => {
      const bar = (k) => [-1, 1].map((sign) => path(row.with(k, row[k] + sign * run.errors[i][k]))).join("").replace("h0M", "L");
      if (kind === "dot") add(svg, "path", { d: names.map((_, k) => bar(k)).join("") });
      const mark = add(svg, "path", { class: `point ${kind}`, d: path(row) });
      add(mark, "title", {}, `point ${i}`);
      mark.addEventListener("click", () => choose(i, `policy.point(${i})(observation)`));
      return mark;
    });
  });
  if (exact.length) add(find("#control"), "p", { class: "note" }, "The exact front is grey.");

  const controls = names.map((name) => {
    const row = add(find("#control tbody"), "tr");
    add(row, "td", {}, name);
    const slider = add(add(row, "td"), "input", { type: "range", min: 0, max: 100, value: 50, "aria-label": name });
    slider.addEventListener("input", answer);
    return { slider, cell: add(row, "td") };
  });

  function choose(chosen, call) {
    for (const own of marks) {
      own.forEach((mark, i) => mark.classList.toggle("chosen", i === chosen));
      own[chosen].parentNode.appendChild(own[chosen]);
    }
    controls.forEach(({ cell }, k) => (cell.textContent = `${number(run.returns[chosen][k])} ± ${number(run.errors[chosen][k], 2)}`));
    find("#answer").textContent = `Point ${chosen} answers.`;
    find("#code").textContent = `${call}\nmojax export DIR --point ${chosen}`;
  }

  // The rule of `Policy.act`, on just the digits that are shown.
  function answer() {
    const shares = controls.map(({ slider }) => Number(slider.value));
    const raw = shares.map((share, k) => {
      const [low, high] = extent(column(run.returns, k));
      return (shares.some(Boolean) ? share : 1) / (high - low || 1);
    });
    const total = raw.reduce((a, b) => a + b);
    const weights = raw.map((x) => Number((x / total).toPrecision(3)));
    const utilities = run.returns.map((row) => row.reduce((sum, x, k) => sum + x * weights[k], 0));
    choose(utilities.indexOf(extent(utilities)[1]), `policy.act(observation, [${weights.join(", ")}])`);
  }
  answer();
}

function showGrowth() {
  const all = run.fronts.flatMap(({ front }) => front);
  const layers = views(find("#growth"), all.length ? all : run.returns).map(({ svg, kind, path }) => ({
    earlier: add(svg, "path", { class: `${kind} earlier` }),
    now: add(svg, "path", { class: kind }),
    paths: run.fronts.map(({ front }) => front.map(path).join("")),
  }));
  const slider = find("#generation");
  slider.max = run.fronts.length - 1;
  slider.value = slider.max;
  slider.oninput = () => {
    const { generation, steps, front } = run.fronts[slider.value];
    find("#moment").textContent = `${generation}: ${front.length} points after ${number(steps, 3)} steps`;
    for (const { earlier, now, paths } of layers) {
      earlier.setAttribute("d", paths.slice(0, slider.value).join(""));
      now.setAttribute("d", paths[slider.value]);
    }
  };
  slider.oninput();
}

function showCurves() {
  for (const [key, name] of [["steps", "environment steps"], ["seconds", "seconds, compile included"]]) {
    const points = run.curve.filter((row) => row[key] != null).map((row) => [row[key], row.hypervolume]);
    if (!points.length) continue;
    const [svg, pixels] = plane(find("#curves"), 545, 300, [name, "hypervolume"], [[0, points[0][1]], ...points]);
    add(svg, "path", { class: "curve", d: line(points.map(pixels)) });
  }
}

function showLineage() {
  const { transfers, transferCount, members, generations } = run;
  const part = transfers.length < transferCount ? ` ${transfers.length} of them are drawn.` : "";
  find("#transfers").textContent = transferCount
    ? `Transfers: ${transferCount}. Each line leaves the member that gave its agent, and ends in a dot at the one that took it. Members are in the order of their preferences.${part}`
    : members > 1 ? "No member took another's agent." : "This run has one agent.";
  if (!transferCount) return;
  const height = Math.min(160 + 12 * members, 640);
  const [svg, pixels] = plane(find("#lineage"), 1100, height, ["generation", "member"], [[0, 0], [generations, members - 1]], 1);
  for (const [generation, parent, member] of transfers) {
    const [from, to] = [[generation, parent], [generation + 1, member]].map(pixels);
    add(svg, "path", { class: "transfer", d: line([from, to]) });
    add(add(svg, "path", { class: "transfer dot", d: line([to]) }), "title", {}, `member ${member} took the agent of ${parent} after generation ${generation}`);
  }
}

showFacts();
showFront();
if (run.fronts.length) {
  showGrowth();
  showCurves();
  showLineage();
} else {
  find("#history").remove();
}
