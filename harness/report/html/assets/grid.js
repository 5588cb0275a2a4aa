// Draws the version-by-device table, and lets the keyboard move around it.

function marks(cell, row) {
  const hasFlag = (state) => cell.flags.some((flag) => flag.state === state);
  return [
    cell.known && "known",
    cell.version !== row.version && cell.status !== "unavailable" && cell.version,
    (cell.precision !== "f32" || cell.device !== "cpu") && cell.status !== "fallback" && cell.precision,
    cell.runs > 0 && ["partial", "unproved"].includes(cell.placement) && cell.placement,
    hasFlag("ignored") && "flag ignored",
    hasFlag("unverified") && "flag unverified",
    cell.latency?.contended && "machine busy",
  ];
}

function cellButton(cell, row) {
  const time = cell.latency && html(isFailure(cell.status) ? "s" : "span", {}, milliseconds(cell.latency.median_ms));
  const notes = commas(speedVerdict(cell), marks(cell, row));
  return html(
    "button",
    { type: "button", class: `cell ${tone(cell)}`, "data-cell": cell.position, tabindex: -1 },
    html("span", { class: "status" }, sign(cell.status), statusWords(cell)),
    cell.changes.map((change) => [" ", html("span", { class: change.regression ? "tag loud" : "tag" }, change.kind)]),
    " ",
    (time || notes) && html("small", {}, time, time && notes && ", ", notes),
  );
}

function columnHeading({ device, hardware, machine }) {
  const lines = machine
    ? [hardware ?? device, small(commas(hardware && device, machineWords(machine)))]
    : [device, small(hardware)];
  return html("th", { scope: "col" }, lines);
}

function keyboardTable(label, kind, headings) {
  const body = html("tbody", {});
  const head = html("thead", {}, html("tr", {}, headings));
  const table = html("table", { role: "grid", class: kind, "aria-label": label }, head, body);
  return [html("div", { class: "scroller" }, table), body];
}

// A table is one stop for Tab, and the arrow keys move within it.
function addRow(body, ...contents) {
  const row = body.appendChild(html("tr", {}, contents));
  if (body.rows.length === 1) row.querySelector("button")?.setAttribute("tabindex", 0);
}

// Like the other views, this yields the number of cells in each row, so that drawing can pause and resume.
function* drawGrid(section, table, isShown) {
  const rows = table.rows.filter((row) => row.cells.some(isShown));
  const columns = [...table.columns.keys()].filter((column) => rows.some((row) => isShown(row.cells[column])));
  const hasConfigs = table.rows.some((row) => row.config !== "default");
  const [scroller, body] = keyboardTable(table.title, "grid", [
    html("th", { scope: "col" }, "version"),
    columns.map((column) => columnHeading(table.columns[column])),
  ]);
  const hint = columns.length > 2 && html("p", { class: "quiet on-phone" }, `${columns.length} columns: scroll sideways.`);
  filled(section, {}, [table.captions.map((caption) => quiet(caption)), hint, scroller]);
  for (const row of rows) {
    const shown = columns.map((column) => row.cells[column]);
    const isLatest = row.cells.some((cell) => cell?.requested === "latest" && cell.version);
    addRow(
      body,
      html("th", { scope: "row" }, row.version, " ", small(commas(isLatest && "latest", hasConfigs && row.config))),
      shown.map((cell) => html("td", {}, isShown(cell) && cellButton(cell, row))),
    );
    yield shown.length;
  }
}

function buttonsTowards(key, place) {
  const row = place.parentElement;
  const across = [...row.cells];
  const down = [...row.parentElement.rows].map((each) => each.cells[place.cellIndex]);
  const places = {
    ArrowLeft: across.slice(0, place.cellIndex).reverse(),
    ArrowRight: across.slice(place.cellIndex + 1),
    ArrowUp: down.slice(0, row.sectionRowIndex).reverse(),
    ArrowDown: down.slice(row.sectionRowIndex + 1),
    Home: across,
    End: across.toReversed(),
  };
  return places[key]?.map((each) => each.querySelector("button")).filter(Boolean);
}

function moveInTable(event, drawMore) {
  const place = event.target.closest("[role=grid] tbody :is(td, th)");
  if (!place || event.altKey || event.ctrlKey || event.metaKey) return;
  const isLastDrawn = !place.parentElement.nextSibling && !place.closest("section").nextSibling;
  if (event.key === "ArrowDown" && isLastDrawn) drawMore();
  const buttons = buttonsTowards(event.key, place);
  if (!buttons) return;
  event.preventDefault();
  buttons[0]?.focus();
}

function rememberTabStop({ target }) {
  const table = target.closest("[role=grid]");
  if (!table || !target.matches("button")) return;
  table.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  target.setAttribute("tabindex", 0);
}
