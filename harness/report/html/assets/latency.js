// Draws a chart of latency by release for each series, on an axis that starts at zero.

const CHART = { width: 420, left: 92, right: 256, row: 24, axis: 22, longestLabel: 11 };

// Machines with the same hardware share a key, but their times still can't be compared.
const timedOn = (cell) => cell.latency.host ?? cell.host;
const chartKey = (cell) => seriesKey(cell) + timedOn(cell);

function axisEnd(timed) {
  const ends = timed.map(({ latency }) => Math.max(latency.median_ms, latency.high_ms ?? 0, ...latency.rounds_ms));
  const longest = Math.max(...ends) || 1;
  const unit = 10 ** Math.floor(Math.log10(longest));
  return unit * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= longest * 0.9999);
}

function intervalWords({ low_ms, high_ms }) {
  return isGiven(low_ms) && isGiven(high_ms) ? `${milliseconds(low_ms)} to ${milliseconds(high_ms)}` : null;
}

function pointNote(cell) {
  if (isFailure(cell.status)) return cell.status === "fallback" ? "fallback" : "wrong";
  if (cell.status !== "pass") return cell.status;
  return speedVerdict(cell) ?? (cell.latency.contended ? "busy" : null);
}

function chartRow(cell, top, x) {
  const { latency } = cell;
  const [y, middle, name] = [top + CHART.row / 2, x(latency.median_ms), releaseOf(cell)];
  const isWrong = isFailure(cell.status);
  const label = name.length > CHART.longestLabel ? `${name.slice(0, 6)}\u2026${name.slice(-4)}` : name;
  const [low, high] = [x(latency.low_ms), x(latency.high_ms)];
  return svg(
    "g",
    { class: `point ${isWrong ? "wrong" : cell.status === "pass" ? "right" : "unsure"}`, "data-cell": cell.position },
    svg("title", {}, commas(name, cell.status, milliseconds(latency.median_ms), intervalWords(latency))),
    svg("rect", { x: 0, y: top + 1, width: CHART.width, height: CHART.row - 2, rx: 4 }),
    svg("text", { x: 4, y }, label),
    latency.rounds_ms.length > 0 &&
      svg("path", { class: "rounds", d: latency.rounds_ms.map((each) => `M${x(each)} ${y + 5}v5`).join("") }),
    intervalWords(latency) &&
      svg("path", { class: "interval", d: `M${low} ${y - 4}v8m0 -4H${high}m0 -4v8` }),
    isWrong
      ? svg("path", { class: "cross", d: `M${middle - 4} ${y - 4}l8 8m0 -8l-8 8` })
      : svg("circle", { cx: middle, cy: y, r: 3.5 }),
    svg("text", { class: "time", x: CHART.right + 68, y, "text-anchor": "end" }, milliseconds(latency.median_ms)),
    svg("text", { class: "note", x: CHART.right + 74, y }, pointNote(cell)),
  );
}

function latencyChart(timed) {
  const end = axisEnd(timed);
  const x = (value) => +(CHART.left + ((CHART.right - CHART.left) * value) / end).toFixed(1);
  const bottom = timed.length * CHART.row;
  const ticks = [0, end / 2, end].map((value) => [
    svg("path", { class: "tick", d: `M${x(value)} 0V${bottom + 3}` }),
    svg("text", { class: "axis", x: x(value), y: bottom + 13 }, `${+value.toPrecision(3)}${value === end ? " ms" : ""}`),
  ]);
  const spoken = timed.map((cell) => commas(releaseOf(cell), milliseconds(cell.latency.median_ms), pointNote(cell)));
  return svg(
    "svg",
    { viewBox: `0 0 ${CHART.width} ${bottom + CHART.axis}`, role: "img", "aria-label": spoken.join("; ") },
    timed.map((cell, row) => chartRow(cell, row * CHART.row, x)),
    ticks,
  );
}

function* drawLatency(section, table, isShown) {
  const shown = cellsIn(table).filter(isShown);
  const hasSeveralHosts = new Set(shown.map(timedOn)).size > 1;
  const charts = section.appendChild(html("div", { class: "charts" }));
  for (const timed of grouped(shown, chartKey).values()) {
    const caption = commas(seriesWords(timed[0]), hasSeveralHosts && `timed on ${timedOn(timed[0])}`);
    charts.append(html("figure", {}, html("figcaption", {}, caption), latencyChart(timed)));
    yield timed.length * 2;
  }
}
