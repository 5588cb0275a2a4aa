// Unpacks the run's data, and gives the words and signs that describe a cell.

const data = JSON.parse(byId("data").textContent);
const cells = data.cells.rows.map((row, position) => ({
  position,
  ...Object.fromEntries(data.cells.keys.map((key, column) => [key, data.cells.values[row[column]]])),
}));
const cellsById = new Map(cells.map((cell) => [cell.id, cell]));
for (const table of data.tables) {
  for (const row of table.rows) {
    row.cells = row.cells.map((position) => cells[position] ?? null);
    row.cells.forEach((cell, column) => cell && Object.assign(cell, { table, column: table.columns[column] }));
  }
}

// Each status has its own sign, so that none depends on colour.
const SIGNS = {
  pass: "\u2713",
  mismatch: "\u2260",
  flaky: "~",
  error: "!",
  crash: "\u2715",
  timeout: "\u221e",
  fallback: "\u2193",
  unsupported: "\u2205",
  unavailable: "\u2013",
  unjudged: "?",
};

const isFailure = (status) => data.failures.includes(status);
const releaseOf = (cell) => cell.version ?? cell.requested;
const seriesKey = (cell) => JSON.stringify([cell.device, cell.config, cell.machine]);
const machineOf = (cell) => data.machines[cell.machine] ?? data.host;
const cellsIn = (table) => table.rows.flatMap((row) => row.cells).filter(Boolean);
const sign = (status) => html("span", { class: "sign", "aria-hidden": "true" }, SIGNS[status]);

function tone({ status, known, unexpected }) {
  if (status === "pass") return "good";
  if (!unexpected && !isFailure(status)) return "neutral";
  return known ? "known" : "bad";
}

function milliseconds(value) {
  if (!isGiven(value)) return null;
  return `${value >= 100 ? Math.round(value) : Number(value).toPrecision(3)} ms`;
}

function statusWords(cell) {
  if (["error", "crash", "timeout"].includes(cell.status) && cell.stage) return `${cell.status} at ${cell.stage}`;
  const symptoms = commas(cell.symptoms.filter((symptom) => symptom !== "values"));
  return symptoms ? `${cell.status}: ${symptoms}` : cell.status;
}

function machineWords(key) {
  return key && `machine ${key}`;
}

function seriesWords(cell) {
  const where = cell.machine && [cell.column.hardware, machineWords(cell.machine)];
  return commas(cell.device, cell.config !== "default" && `config ${cell.config}`, where);
}

// The speed of a wrong result means nothing, so a speed verdict needs both cells to pass.
function bothPassed(cell, change) {
  return cell.status === "pass" && (cellsById.get(change.against)?.status ?? "pass") === "pass";
}

function speedVerdict(cell) {
  const change = cell.latency?.versus_previous;
  const isClear = change && ["slower", "faster"].includes(change.verdict) && bothPassed(cell, change);
  return isClear ? `${change.verdict} \u00d7${change.ratio.toFixed(2)}` : null;
}
