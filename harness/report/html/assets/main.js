// Draws the chosen view a batch at a time, so that a large run opens as quickly as a small one.

const BATCH_CELLS = 500;
const VIEWS = {
  grid: {
    draw: drawGrid,
    takes: () => true,
    noun: "cells",
    guide: "Click a cell, or use the arrows and Enter. Times are medians, struck out if wrong.",
  },
  latency: {
    draw: drawLatency,
    takes: (cell) => cell.latency !== null,
    noun: "timed cells",
    guide:
      "A dot is the median, a bar its 99% interval, and a tick one round. A cross is a wrong result, whose time " +
      'does not count. Only "slower" and "faster" are verdicts, against the previous release.',
  },
  history: {
    draw: drawHistory,
    takes: () => true,
    noun: "cells",
    guide:
      `Newest night first. ${commas(Object.entries(SIGNS).map(([status, mark]) => `${mark}\u00a0${status}`))}. ` +
      "Dashed is known, a bar marks a change of release, and * an unfinished run. " +
      "Latency is not shown: times from different nights are no evidence of a change.",
  },
};

const form = byId("filters");
let drawing = null;

function* drawTables(view, isShown) {
  for (const table of data.tables) {
    if (!table.rows.some((row) => row.cells.some(isShown))) continue;
    const section = byId("results").appendChild(html("section", { class: "card" }, html("h2", {}, table.title)));
    yield* view.draw(section, table, isShown);
  }
}

function drawMore() {
  let step;
  for (let drawn = 0; drawn < BATCH_CELLS && !(step = drawing.next()).done; ) drawn += step.value;
  byId("more").hidden = step.done;
}

function redraw() {
  const chosen = Object.fromEntries(new FormData(form));
  const view = VIEWS[chosen.view];
  const candidates = cells.filter(view.takes);
  const shown = new Set(candidates.filter(filterOf(chosen)));
  const [some, all] = [shown.size, candidates.length].map((count) => count.toLocaleString("en"));
  byId("count").textContent = `${some} of ${all} ${view.noun} match.`;
  byId("guide").textContent = shown.size > 0 ? view.guide : "";
  byId("results").replaceChildren();
  drawing = drawTables(view, (cell) => shown.has(cell));
  drawMore();
}

form.addEventListener("input", redraw);
form.addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", () => {
  const buttons = byId("results").getElementsByTagName("button");
  const drawn = buttons.length;
  drawMore();
  buttons[drawn]?.focus();
});
document.addEventListener("click", ({ target }) => {
  const from = target.closest("[data-cell]");
  if (from) openPanel(cells[from.dataset.cell], from);
});
document.addEventListener("focusin", rememberTabStop);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && panel.open) {
    event.preventDefault();
    closePanel();
  } else {
    moveInTable(event, drawMore);
  }
});
redraw();
