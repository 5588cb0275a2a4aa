// Draws the panel with one cell's details. It opens beside the tables, or over them on a narrow screen.

const panel = byId("panel");
const NEIGHBOURS = 6;
let opener = null;

function part(title, ...contents) {
  const given = contents.flat(Infinity).filter(isGiven);
  return given.length > 0 && html("section", {}, html("h3", {}, title), given);
}

const folded = (summary, contents, isOpen) =>
  html("details", { open: isOpen && "open" }, html("summary", {}, summary), contents);
const preformatted = (text) => text && html("pre", { tabindex: 0 }, text);

function neighbours(cell, belongs) {
  const series = cellsIn(cell.table).filter(belongs);
  const place = series.indexOf(cell);
  return series.slice(Math.max(0, place - NEIGHBOURS), place + NEIGHBOURS + 1);
}

function rerunPart(cell) {
  const options = cell.selection.split(/ (?=--only )/).map((option) => [" ", html("span", {}, option)]);
  const command = html("pre", { id: "command", tabindex: 0 }, data.command, options);
  const copy = html("button", { type: "button", "aria-live": "polite" }, "Copy");
  copy.addEventListener("click", async () => {
    getSelection().selectAllChildren(command);
    try {
      await navigator.clipboard.writeText(command.textContent);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected";
    }
  });
  return part(
    "Run it again",
    html("div", { class: "command" }, command, copy),
    cell.machine && quiet(`It ran on ${cell.host} (${machineWords(cell.machine)}).`),
    cell.requested === "latest" && cell.version && quiet("When a newer release is out, the matrix must list this one."),
  );
}

function outputBlock(cell, output, isOpen) {
  const { tolerance, metrics } = output;
  const isByNoise = Object.keys(tolerance?.limits ?? {}).length > 0;
  const limits = isByNoise ? "held to the noise of rounding" : tolerance && [`rtol ${tolerance.rtol}`, `atol ${tolerance.atol}`];
  const pictures = output.pictures.filter((name) => Object.hasOwn(cell.pictures, name));
  const details = [
    pictures.map((name) =>
      html("img", { src: `data:image/png;base64,${cell.pictures[name]}`, alt: `${name}, of output ${output.name}` }),
    ),
    facts([
      ["Detail", !cell.message?.includes(output.detail) && output.detail],
      ["Tensor", commas(output.dtype, output.shape && `[${output.shape.join(", ")}]`)],
      ["Symptoms", commas(output.symptoms)],
      ["Wrong values", output.wrong_elements],
      ["Largest error", output.max_abs_error],
      ["Relative error", metrics?.relative_error?.toPrecision(2)],
      ["Measured noise", metrics?.noise?.toPrecision(2)],
      ["Cosine", metrics?.cosine?.toFixed(6)],
      ["Top-1 agreement", isGiven(metrics?.top1_agreement) && `${+(100 * metrics.top1_agreement).toFixed(1)}%`],
      ["Region", output.region],
      ["Comparison", commas(output.comparison, limits)],
      ["Stray factor", tolerance?.stray_factor !== 1 && tolerance?.stray_factor],
    ]),
  ];
  return folded([html("code", {}, output.name), ` ${output.status}`], details, isOpen);
}

function speedWords(cell, change) {
  if (!change) return null;
  const other = cellsById.get(change.against);
  const against = other ? `${releaseOf(other)} on ${other.device}` : change.against;
  if (!bothPassed(cell, change)) return `no verdict against ${against}: one of the two did not pass`;
  const interval = isGiven(change.low) && isGiven(change.high) && `99% interval ${change.low.toFixed(2)} to ${change.high.toFixed(2)}`;
  const ratio = `${change.ratio.toFixed(2)} times the time of ${against}`;
  return `${change.verdict}: ${commas(ratio, interval, `${change.rounds} rounds`)}`;
}

function latencyPart(cell) {
  const { latency } = cell;
  if (!latency) return null;
  return part(
    "Latency",
    isFailure(cell.status) && html("p", {}, html("strong", {}, "This is the time of a wrong result.")),
    latencyChart(neighbours(cell, (other) => other.latency && chartKey(other) === chartKey(cell))),
    facts([
      ["Median", milliseconds(latency.median_ms)],
      ["99% interval", intervalWords(latency)],
      ["p90", milliseconds(latency.p90_ms)],
      ["p99", milliseconds(latency.p99_ms)],
      ["Samples", latency.samples],
      ["Rounds", commas(latency.rounds_ms.map(milliseconds))],
      ["Load", milliseconds(latency.load_ms)],
      ["Compile", milliseconds(latency.compile_ms)],
      ["First run", milliseconds(latency.first_ms)],
      ["Peak memory", isGiven(latency.peak_memory_mb) && `${Math.round(latency.peak_memory_mb)} MB`],
      ["Previous release", speedWords(cell, latency.versus_previous)],
      ["Against the CPU", speedWords(cell, latency.versus_cpu)],
      ["Timed on", commas(latency.host, latency.contended && "a busy machine")],
    ]),
  );
}

function historyPart(cell) {
  if (data.nights.length < 2) return null;
  const [scroller, body] = historyTable("History of this series");
  for (const each of neighbours(cell, (other) => seriesKey(other) === seriesKey(cell))) addHistoryRow(body, each);
  return part("History, newest first", scroller);
}

function flagsPart(cell) {
  const readBack = cell.flags.map(({ key, requested, state, actual }) => [
    key,
    commas(asText(requested), state, actual !== null && `found ${asText(actual)}`),
  ]);
  const others = Object.entries(cell.settings).filter(([key]) => !cell.flags.some((flag) => flag.key === key));
  return part("Flags", facts([...readBack, ...others.map(([key, value]) => [key, asText(value)])]));
}

function environmentPart(cell) {
  const [environment, host] = [cell.environment ?? {}, machineOf(cell)];
  const packages = Object.entries(environment.packages ?? {});
  const capability = cell.compute_capability && `compute capability ${cell.compute_capability}`;
  return part(
    "Environment",
    facts([
      ["Package", `${cell.package} ${cell.version ?? ""} (asked for: ${cell.requested})`],
      ["Build", environment.framework_build],
      ["Kind", commas(environment.kind, environment.python && `Python ${environment.python}`)],
      ["Resolved as of", environment.resolved_as_of],
      ["Image", commas(environment.image, environment.image_digest)],
      ["Container", environment.container],
      ["Hardware", commas(cell.hardware, cell.driver && `driver ${cell.driver}`, capability)],
      ["Machine", commas(cell.host, host.cpu, `${host.cores} cores`, host.platform)],
      ["Variables", commas(Object.entries(host.variables).map((pair) => pair.join("=")))],
      ["Placement", cell.runs > 0 && cell.placement],
      ["Nodes on the CPU", commas(cell.cpu_nodes)],
      ["Precision", cell.precision],
      ["Threads", cell.threads],
    ]),
    packages.length > 0 && folded(`Packages (${packages.length})`, facts(packages), false),
  );
}

function casePart(cell) {
  const about = Object.hasOwn(data.cases, cell.case) ? data.cases[cell.case] : null;
  return part(
    "Case",
    facts([
      ["Model", commas(about?.model, cell.model_format)],
      ["Inputs", commas(about?.inputs)],
      ["Input sets", cell.input_sets.length > 1 && `${commas(cell.input_sets)}; shown: input set ${cell.input_set}`],
      ["Reference", cell.reference],
      ["Runs", cell.runs],
      ["Id", cell.id],
      ["Folder", cell.folder],
    ]),
  );
}

function panelContents(cell) {
  const close = html("button", { type: "button", "aria-keyshortcuts": "Escape" }, "Close");
  close.addEventListener("click", closePanel);
  const title = html("h2", { id: "panel-title", tabindex: -1 }, `${cell.case} on ${cell.block} ${releaseOf(cell)}`);
  const outputs = cell.outputs.toSorted((a, b) => (a.status === "pass") - (b.status === "pass"));
  return [
    html("header", {}, html("div", {}, title, quiet(seriesWords(cell))), close),
    html("p", { class: `verdict ${tone(cell)}` }, sign(cell.status), commas(statusWords(cell), cell.signal, cell.known && "known")),
    preformatted(cell.message),
    cell.doubt && html("p", {}, `In doubt: ${cell.doubt}`),
    cell.known_reason && html("p", {}, `Known: ${cell.known_reason}`),
    cell.warnings.map((warning) => html("p", {}, `Warning: ${warning}`)),
    part(
      "Since the last run",
      cell.changes.map(({ sentence, differences }) => [
        html("p", {}, sentence),
        facts(differences.map((each) => [each.what, `${each.old ?? "none"} \u2192 ${each.new ?? "none"}`])),
      ]),
    ),
    rerunPart(cell),
    part("Outputs", outputs.map((each) => outputBlock(cell, each, each.status !== "pass" || outputs.length === 1))),
    part("Logs", Object.entries(cell.logs).map(([name, text]) => folded(name, preformatted(text), cell.status !== "pass"))),
    part("Not in this page", cell.left_out.map((words) => html("p", {}, words))),
    latencyPart(cell),
    historyPart(cell),
    flagsPart(cell),
    environmentPart(cell),
    casePart(cell),
  ];
}

function markOpen(cell) {
  for (const each of document.querySelectorAll("[aria-current]")) each.removeAttribute("aria-current");
  if (!cell) return;
  for (const each of document.querySelectorAll(`[data-cell="${cell.position}"]`)) each.setAttribute("aria-current", true);
}

function openPanel(cell, from) {
  if (!panel.contains(from)) opener = from;
  panel.replaceChildren();
  filled(panel, {}, panelContents(cell));
  markOpen(cell);
  if (!panel.open) {
    if (matchMedia("(min-width: 1000px)").matches) panel.show();
    else panel.showModal();
  }
  // The tables narrow to make room, which moves the cell.
  opener.scrollIntoView({ block: "nearest" });
  byId("panel-title").focus({ preventScroll: true });
  panel.scrollTop = 0;
}

function closePanel() {
  if (!panel.open) return;
  panel.close();
  markOpen(null);
  // A filter may have redrawn the tables meanwhile.
  const button = opener.isConnected ? opener : document.querySelector(`#results [data-cell="${opener.dataset.cell}"]`);
  if (button?.matches("button")) button.focus();
  else byId("results").focus({ preventScroll: true });
}
